// One pass over a recording, for all but its ops.
#pragma once

#include "trace/reader.h"

namespace samebits::trace {

struct Survey {
  struct Remark {
    std::string kind, line, subject;
    uint64_t key, value;
    uint64_t ops_before;
  };
  struct Time {
    std::string module, op;
    uint64_t calls, nanoseconds;
  };

  // Takes the reader's current record.
  void add(const Reader& reader, Record record);

  bool is(const std::string& setting) const;
  // The version that the run ended with. Empty for stock PyTorch.
  std::string numerics() const;

  Settings settings;
  uint64_t ops = 0;
  bool cut_short = false;
  std::vector<uint64_t> fingerprints;  // of the steps
  std::vector<Remark> notes;           // the first so many
  std::vector<Time> times;
};

Survey survey(const Chain& chain);

}  // namespace samebits::trace

// Why two runs part, in words.
#pragma once

#include <optional>

#include "trace/reader.h"

namespace samebits::trace {

// An op that owns its text.
struct Sighting {
  struct Tensor {
    std::string shape;  // such as "float32[8, 3]"
    uint64_t digest;
    uint64_t age;
    std::string allocated_at;
  };

  Sighting(const Op& op, uint64_t step, bool in_later_process = false);

  std::string op;
  std::string module;
  std::string line;
  uint64_t step;  // from 0
  std::uint8_t flags;
  bool in_later_process;
  uint64_t arguments;
  uint64_t generator;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

  bool has(Op::Flag flag) const { return (flags & flag) != 0; }
};

struct Cause {
  // kernel, generator, data, loader, uninitialised, shape, sequence, received or weights; or one
  // of noted_causes.cc.
  std::string kind;
  std::string what;
  std::string line;
  std::string fix;
  std::optional<Sighting> first;
  std::optional<Sighting> second;
};

// What else is known about a pair of counterparts.
struct Evidence {
  const char* names[2] = {"the first run", "the second run"};
  bool stock = false;
  std::optional<Sighting> extra_draw;  // which took the numbers that the other run's op got
  int extra_draw_run = 0;
  std::optional<Sighting> producer;  // of the first input that differs
};

// The position of the first input that differs, if one does.
std::optional<std::size_t> differing_input(const Sighting& first, const Sighting& second);

// For counterparts whose difference no earlier op explains.
Cause explain_pair(const Sighting& first, const Sighting& second, const Evidence& evidence);

// For an op without a counterpart, whose result matters. `instead` is the other run's such op.
Cause explain_extra(const Sighting& op, int run, const std::optional<Sighting>& instead);

// `tensor` is empty if the recordings do not name the first that differs.
Cause explain_weights(uint64_t step, const std::string& line, const std::string& tensor,
                      bool light);

}  // namespace samebits::trace

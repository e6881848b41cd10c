// Lines two recordings up by their digests. An op whose work the other run also did is matched,
// wherever it stands; the rest are paired by site, or are extra.
#pragma once

#include "trace/mark.h"
#include "trace/survey.h"

namespace samebits::trace {

inline constexpr int64_t kNone = -1;

struct Unmatched : Mark {
  // Positions in the lists of unmatched ops: of the latest that made one of its inputs, and of its
  // counterpart in the other run.
  int64_t parent = kNone;
  int64_t partner = kNone;
};

struct Alignment {
  Survey surveys[2];
  std::vector<Unmatched> unmatched[2];
  uint64_t equal_steps = 0;  // before the first that differs, or that one run lacks
  bool steps_differ = false;
  bool overflowed = false;  // too many ops to keep, so some went uncompared
};

Alignment align(const Chain& first, const Chain& second);

}  // namespace samebits::trace

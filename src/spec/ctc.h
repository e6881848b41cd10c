// One time step of connectionist temporal classification, as a body for `for_each` over (sample,
// state). State 2i + 1 is label i, and the even states are blanks.
#pragma once

#include "spec/map.h"

namespace samebits {

template <class T>
struct CtcStep {
  bool backward;
  int64_t time;
  View<const T> emissions;      // [sample, time, state]: log probabilities
  View<const int64_t> classes;  // [sample, state]
  View<const int64_t> lengths;  // [2, sample]: of the input, and of the target
  // Forward, the log probability of reaching a state and emitting it. Backward, that of the rest of
  // the target after it. Both start as -infinity.
  View<T> paths;

  SAMEBITS_INLINE T neighbour(int64_t sample, int64_t state, int64_t distance) const {
    const int64_t other = backward ? state + distance : state - distance;
    if (other < 0 || other > 2 * lengths(1, sample)) return -kInfinity;
    if (distance == 2 && classes(sample, other) == classes(sample, state)) return -kInfinity;
    return backward ? paths(sample, time + 1, other) + emissions(sample, time + 1, other)
                    : paths(sample, time - 1, other);
  }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t sample = element / paths.size(2);
    const int64_t state = element % paths.size(2);
    const int64_t last = 2 * lengths(1, sample);
    if (time >= lengths(0, sample) || state > last) return;
    T total = (backward ? last - state : state) < 2 ? 0 : -kInfinity;
    if (time != (backward ? lengths(0, sample) - 1 : 0)) {
      const T a = neighbour(sample, state, 0);
      const T b = neighbour(sample, state, 1);
      const T c = neighbour(sample, state, 2);
      total = spec::maximum(spec::maximum(a, b), c);
      if (total == -kInfinity) return;
      total += spec::log(spec::exp(a - total) + spec::exp(b - total) + spec::exp(c - total));
    }
    paths(sample, time, state) = backward ? total : total + emissions(sample, time, state);
  }
};

}  // namespace samebits

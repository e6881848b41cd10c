// Evenly spaced values in float64, as a body for `for_each` over contiguous elements.
#pragma once

#include "spec/map.h"

namespace samebits {

template <class T>
struct EvenlySpaced {
  double start;
  double step;       // for `arange`
  double end;        // for `linspace`
  double intervals;  // 0 for `arange`
  T* out;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    const auto number = static_cast<double>(i);
    out[i] = static_cast<T>(intervals == 0 ? spec::add_scaled(start, number, step)
                                           : spec::lerp(start, end, number / intervals));
  }
};

}  // namespace samebits

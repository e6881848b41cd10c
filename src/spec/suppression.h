// The overlap by which non-maximum suppression drops a box.
#pragma once

#include "spec/scalar.h"

namespace samebits {

template <class T>
struct Box {
  T left, top, right, bottom;

  SAMEBITS_INLINE T area() const { return (right - left) * (bottom - top); }
};

// The length that two intervals share. The order of the comparisons decides what a NaN does, and is
// torchvision's.
template <class T>
SAMEBITS_INLINE T shared_length(T a_start, T a_end, T b_start, T b_end) {
  const T length = (b_end < a_end ? b_end : a_end) - (a_start < b_start ? b_start : a_start);
  return 0 < length ? length : 0;
}

// `a` has the higher score.
template <class T>
SAMEBITS_INLINE T intersection_over_union(Box<T> a, Box<T> b) {
  const T intersection = shared_length(a.left, a.right, b.left, b.right) *
                         shared_length(a.top, a.bottom, b.top, b.bottom);
  return intersection / ((a.area() + b.area()) - intersection);
}

}  // namespace samebits

// The 1- and 2-norms of the differences between rows, without storing those differences.
#pragma once

#include "spec/layout.h"

namespace samebits {

// Each result is the lane sum of |a - b|, or the root of that of (a - b)^2.
template <class T>
struct RowDistanceArgs {
  View<const T> a;  // [matrix, row, feature], contiguous and not empty
  View<const T> b;
  bool euclidean;
  // Only the pairs above the diagonal of one matrix, where b is a. They are stored without gaps.
  bool is_triangle;
  T* out;
};

// The gradient of a. Each element is the lane sum, over the rows of b, of the rounded product of a
// distance's gradient and its slope: sign(a - b), or (a - b) / distance, but 0 at a distance of 0.
template <class T>
struct RowDistanceGradientArgs {
  View<const T> a;  // as above
  View<const T> b;
  bool euclidean;
  const T* distances;  // [matrix, row of a, row of b]
  const T* gradient;
  T* out;
};

}  // namespace samebits

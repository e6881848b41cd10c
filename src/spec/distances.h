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

}  // namespace samebits

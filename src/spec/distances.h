// The 1- and 2-norms of the differences between rows, as a body for `for_each`.
#pragma once

#include "spec/layout.h"
#include "spec/sums.h"

namespace samebits {

// Over (matrix, row of a). Rows are contiguous, and at most one block of a lane sum long.
template <class T>
struct RowDistances {
  View<const T> a;  // [matrix, row, feature]
  View<const T> b;
  bool euclidean;
  // Only the pairs above the diagonal of one matrix, where b is a. They are stored without gaps.
  bool is_triangle;
  T* out;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t rows = a.size(1);
    const int64_t m = element / rows;
    // Long rows of the triangle alternate with short ones, so that threads get equal shares.
    const int64_t turn = element % rows;
    const int64_t row = turn % 2 == 0 ? turn / 2 : rows - 1 - turn / 2;
    T* to = out + (is_triangle ? row * rows - row * (row + 1) / 2 : (m * rows + row) * b.size(1));
    for (int64_t other = is_triangle ? row + 1 : 0; other < b.size(1); ++other) {
      *to++ = euclidean ? spec::sqrt(sum<true>(&a(m, row), &b(m, other)))
                        : sum<false>(&a(m, row), &b(m, other));
    }
  }

  template <bool kSquares>
  SAMEBITS_INLINE T sum(const T* x, const T* y) const {
    const int64_t count = a.size(2);
    T lanes[kSumLanes] = {};
    int64_t first = 0;
    for (; first + kSumLanes <= count; first += kSumLanes) {
      for (int i = 0; i < kSumLanes; ++i) add<kSquares>(lanes[i], x[first + i] - y[first + i]);
    }
    for (int i = 0; first + i < count; ++i) add<kSquares>(lanes[i], x[first + i] - y[first + i]);
    SAMEBITS_UNROLL
    for (int level = 1; level <= 5; ++level) {
      const int64_t half = kSumLanes >> level;
      for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
    }
    return lanes[0];
  }

  template <bool kSquares>
  static SAMEBITS_INLINE void add(T& lane, T difference) {
    lane = kSquares ? spec::fma(difference, difference, lane) : lane + spec::abs(difference);
  }
};

}  // namespace samebits

// Forward substitution and Cholesky factorisation in blocks of rows, as bodies for `for_each`.
//
// An unknown is (right-hand side - chain sum over the earlier unknowns) / diagonal. Matrix
// multiplications take that sum as far as the block's first row, and these bodies finish it.
#pragma once

#include "spec/linear_algebra.h"

namespace samebits {

// The unfinished node of each level of a block's chain sums, as [matrix, row, column]. A level
// without terms is null.
struct OpenSums {
  static constexpr int kLevels = 4;
  View<const double> levels[kLevels];

  SAMEBITS_INLINE double at(int level, int64_t m, int64_t row, int64_t column) const {
    return levels[level].data == nullptr ? 0 : levels[level](m, row, column);
  }
};

// Over (matrix, strip of columns of x).
struct SubstituteBlock {
  // It divides a chain's length, so that no chain ends inside a block.
  static constexpr int kRows = 32;
  static constexpr int kStrip = 8;

  View<const double> a;  // the block on the diagonal
  Matrices x;
  OpenSums sums;
  bool unit_diagonal;

  SAMEBITS_INLINE int64_t strips() const { return ceil_div(x.size(2), kStrip); }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / strips();
    const int64_t first = element % strips() * kStrip;
    int64_t columns[kStrip];
    for (int c = 0; c < kStrip; ++c) columns[c] = lesser(first + c, x.size(2) - 1);
    double known[kRows][kStrip];
    for (int64_t row = 0; row < x.size(1); ++row) {
      double sum[kStrip];
      for (int c = 0; c < kStrip; ++c) sum[c] = sums.at(0, m, row, columns[c]);
      for (int64_t i = 0; i < row; ++i) {
        const double factor = a(m, row, i);
        for (int c = 0; c < kStrip; ++c) sum[c] = spec::fma(factor, known[i][c], sum[c]);
      }
      for (int level = 1; level < OpenSums::kLevels; ++level) {
        if (sums.levels[level].data == nullptr) continue;
        for (int c = 0; c < kStrip; ++c) sum[c] += sums.at(level, m, row, columns[c]);
      }
      const double diagonal = unit_diagonal ? 1 : a(m, row, row);
      for (int c = 0; c < kStrip; ++c) known[row][c] = x(m, row, columns[c]) - (sum[c] + 0);
      for (int c = 0; c < kStrip; ++c) known[row][c] /= diagonal;
      for (int c = 0; c < kStrip; ++c) x(m, row, columns[c]) = known[row][c];
    }
  }
};

// Replaces the upper triangle of a block on the diagonal with its factor, over matrices. `info`
// gets the first bad order.
struct CholeskyBlock {
  Matrices u;
  OpenSums sums;
  int64_t first_row;
  int32_t* info;

  SAMEBITS_INLINE void operator()(int64_t m) const {
    for (int64_t row = 0; row < u.size(1); ++row) {
      const double square = remainder(m, row, row);
      if (!(square > 0) && info[m] == 0) info[m] = static_cast<int32_t>(first_row + row + 1);
      u(m, row, row) = spec::sqrt(square);
      for (int64_t column = row + 1; column < u.size(2); ++column) {
        u(m, row, column) = remainder(m, row, column) / u(m, row, row);
      }
    }
  }

  SAMEBITS_INLINE double remainder(int64_t m, int64_t row, int64_t column) const {
    double sum = sums.at(0, m, row, column);
    for (int64_t i = 0; i < row; ++i) sum = spec::fma(u(m, i, row), u(m, i, column), sum);
    for (int level = 1; level < OpenSums::kLevels; ++level) sum += sums.at(level, m, row, column);
    return u(m, row, column) - (sum + 0);
  }
};

}  // namespace samebits

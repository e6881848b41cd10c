// L D L^T with Bunch and Kaufman's pivoting (1977), in LAPACK's lower form, as bodies for
// `for_each`. Pivots count from 1, and are negative in both rows of a 2 x 2 block.
#pragma once

#include "spec/linear_algebra.h"

namespace samebits {

// The symmetric block [[a, b], [b, c]] at row k, scaled by b so that no product overflows.
class PivotBlock {
 public:
  SAMEBITS_INLINE PivotBlock(const View<const double>& ld, int64_t m, int64_t k)
      : b_(ld(m, k + 1, k)),
        a_(ld(m, k, k) / b_),
        c_(ld(m, k + 1, k + 1) / b_),
        determinant_(spec::fma(a_, c_, -1.0)) {}

  // Multiplies the pair by the block's inverse.
  SAMEBITS_INLINE void solve(double& first, double& second) const {
    const double x = first / b_;
    const double y = second / b_;
    first = spec::fma(c_, x, -y) / determinant_;
    second = spec::fma(a_, y, -x) / determinant_;
  }

 private:
  double b_, a_, c_, determinant_;
};

// Overwrites the lower triangle, over matrices, whose columns are contiguous. `info` starts at 0.
struct FactorLdl {
  Matrices a;
  View<int32_t> pivots;
  int32_t* info;

  struct Pivot {
    int64_t row;
    int64_t size;
  };

  SAMEBITS_INLINE void operator()(int64_t m) const {
    for (int64_t k = 0; k < a.size(1);) {
      const auto [row, size] = choose(m, k);
      interchange(m, k, k + size - 1, row);
      const bool is_singular = size == 1 && !(spec::abs(a(m, k, k)) > 0);
      if (is_singular && info[m] == 0) info[m] = static_cast<int32_t>(k + 1);
      if (!is_singular) eliminate(m, k, size);
      for (const int64_t end = k + size; k < end; ++k) {
        pivots(m, k) = static_cast<int32_t>(size == 1 ? row + 1 : -row - 1);
      }
    }
  }

  // Element (i, j) of the symmetric matrix.
  SAMEBITS_INLINE double& at(int64_t m, int64_t i, int64_t j) const {
    return i >= j ? a(m, i, j) : a(m, j, i);
  }

  // The first row from k on, other than the diagonal's, with the column's largest magnitude.
  SAMEBITS_INLINE int64_t largest_in(int64_t m, int64_t k, int64_t column) const {
    int64_t best = column == k ? k + 1 : k;
    for (int64_t i = best + 1; i < a.size(1); ++i) {
      if (i != column && spec::abs(at(m, i, column)) > spec::abs(at(m, best, column))) best = i;
    }
    return best;
  }

  SAMEBITS_INLINE Pivot choose(int64_t m, int64_t k) const {
    constexpr double kAlpha = 0.6403882032022076;  // (1 + sqrt(17)) / 8, which bounds the growth
    if (k + 1 == a.size(1)) return {k, 1};
    const int64_t row = largest_in(m, k, k);
    const double diagonal = spec::abs(a(m, k, k));
    const double in_column = spec::abs(a(m, row, k));
    if (!(diagonal < kAlpha * in_column)) return {k, 1};
    const double in_row = spec::abs(at(m, largest_in(m, k, row), row));
    if (diagonal >= kAlpha * in_column * (in_column / in_row)) return {k, 1};
    return {row, spec::abs(a(m, row, row)) >= kAlpha * in_row ? 1 : 2};
  }

  // Swaps rows and columns p and q of what lies from k on.
  SAMEBITS_INLINE void interchange(int64_t m, int64_t k, int64_t p, int64_t q) const {
    if (p == q) return;
    for (int64_t i = k; i < a.size(1); ++i) {
      if (i != p && i != q) spec::exchange(at(m, i, p), at(m, i, q));
    }
    spec::exchange(a(m, p, p), a(m, q, q));
  }

  SAMEBITS_INLINE void eliminate(int64_t m, int64_t k, int64_t size) const {
    for (int64_t j = k + size; j < a.size(1); ++j) {
      double factors[2] = {a(m, j, k), a(m, j, k + size - 1)};
      if (size == 1) factors[0] /= a(m, k, k);
      if (size == 2) PivotBlock({a.data, a.layout}, m, k).solve(factors[0], factors[1]);
      double* column = &a(m, 0, j);
      for (int64_t step = 0; step < size; ++step) {
        double* pivot_column = &a(m, 0, k + step);
        for (int64_t i = j; i < a.size(1); ++i)
          column[i] = spec::fma(-factors[step], pivot_column[i], column[i]);
        pivot_column[j] = factors[step];
      }
    }
  }
};

// Overwrites x with the solution, over (matrix, strip of columns). Its rows are contiguous.
struct SolveLdl {
  View<const double> ld;
  View<const int64_t> pivots;
  Matrices x;
  int64_t strip;

  SAMEBITS_INLINE int64_t strips() const { return ceil_div(x.size(2), strip); }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / strips();
    const int64_t n = x.size(1);
    const int64_t first = element % strips() * strip;
    const int64_t width = lesser(strip, x.size(2) - first);
    const auto row = [&](int64_t i) { return &x(m, i) + first; };
    const auto interchange = [&](int64_t k) {
      for (int64_t c = 0; c < width; ++c) spec::exchange(row(k)[c], row(row_of(m, k))[c]);
    };
    for (int64_t k = 0, end = 0; k < n; k = end) {
      end = lesser(k + (pivots(m, k) < 0 ? 2 : 1), n);
      interchange(end - 1);
      for (int64_t j = k; j < end; ++j) {
        for (int64_t i = end; i < n; ++i) subtract(ld(m, i, j), row(j), row(i), width);
      }
      for (int64_t c = 0; c < width; ++c) {
        if (end == k + 1) row(k)[c] /= ld(m, k, k);
        if (end == k + 2) PivotBlock(ld, m, k).solve(row(k)[c], row(k + 1)[c]);
      }
    }
    for (int64_t end = n, k = 0; end > 0; end = k) {
      k = end - lesser(pivots(m, end - 1) < 0 ? 2 : 1, end);
      for (int64_t j = k; j < end; ++j) {
        for (int64_t i = end; i < n; ++i) subtract(ld(m, i, j), row(i), row(j), width);
      }
      interchange(end - 1);
    }
  }

  static SAMEBITS_INLINE void subtract(double factor, const double* __restrict from,
                                       double* __restrict to, int64_t count) {
    for (int64_t c = 0; c < count; ++c) to[c] = spec::fma(-factor, from[c], to[c]);
  }

  // It stays in range while the caller's check is pending.
  SAMEBITS_INLINE int64_t row_of(int64_t m, int64_t k) const {
    const int64_t row = (pivots(m, k) < 0 ? -pivots(m, k) : pivots(m, k)) - 1;
    return row >= 0 && row < x.size(1) ? row : k;
  }
};

}  // namespace samebits

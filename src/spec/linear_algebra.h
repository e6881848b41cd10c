// The steps of Cholesky, QR and LU factorisation and of triangular solves, as bodies for
// `for_each`. Matrices are float64, as [batch, row, column]. Every sum is an ascending chain sum.
#pragma once

#include "spec/float64_functions.h"
#include "spec/layout.h"
#include "spec/sums.h"

namespace samebits {

using Matrices = View<double>;

namespace spec {

SAMEBITS_INLINE double chain_dot(int64_t count, const double* a, int64_t a_step, const double* b,
                                 int64_t b_step) {
  Chain<Addition<double>> sum;
  for (int64_t i = 0; i < count; ++i) sum.add_product(a[i * a_step], b[i * b_step]);
  return sum.total();
}

}  // namespace spec

// Column k of the lower factor, over (matrix, row from k on). `info` gets the first bad order.
struct CholeskyColumn {
  View<const double> a;
  Matrices l;
  int32_t* info;
  int64_t k;

  SAMEBITS_INLINE double remainder(int64_t m, int64_t row) const {
    return a(m, row, k) - spec::chain_dot(k, &l(m, row), l.stride(2), &l(m, k), l.stride(2));
  }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / (a.size(1) - k);
    const int64_t row = k + element % (a.size(1) - k);
    const double square = remainder(m, k);
    l(m, row, k) = row == k ? spec::sqrt(square) : remainder(m, row) / spec::sqrt(square);
    if (row == k && !(square > 0) && info[m] == 0) info[m] = static_cast<int32_t>(k + 1);
  }
};

// Overwrites x with the solution of a y = x, over (matrix, column of x).
struct Substitution {
  View<const double> a;
  Matrices x;
  bool upper;
  bool unit_diagonal;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / x.size(2);
    const int64_t column = element % x.size(2);
    const int64_t n = x.size(1);
    for (int64_t known = 0; known < n; ++known) {
      const int64_t row = upper ? n - 1 - known : known;
      const int64_t first = upper && known > 0 ? row + 1 : 0;
      double& y = x(m, row, column);
      y -=
          spec::chain_dot(known, &a(m, row, first), a.stride(2), &x(m, first, column), x.stride(1));
      if (!unit_diagonal) y /= a(m, row, row);
    }
  }
};

// Replaces column k of each matrix with its Householder reflector, in LAPACK's form and signs.
struct MakeReflector {
  Matrices a;
  View<double> tau;
  int64_t k;

  SAMEBITS_INLINE void operator()(int64_t m) const {
    double* column = &a(m, k, k);
    const int64_t count = a.size(1) - k;
    const int64_t step = a.stride(1);
    double largest = 0;
    for (int64_t i = 1; i < count; ++i) {
      const double size = spec::abs(column[i * step]);
      if (size > largest || spec::is_nan(size)) largest = size;
    }
    tau(m, k) = 0;
    if (largest == 0) return;
    // Scaling by a power of two keeps the squares in range, and rounds nothing.
    const auto shift = static_cast<int64_t>(spec::wide::exponent_of(largest));
    spec::Chain<spec::Addition<double>> squares;
    for (int64_t i = 1; i < count; ++i) {
      const double x = spec::scaled(column[i * step], -shift);
      squares.add_product(x, x);
    }
    const double head = column[0];
    const double rest = spec::scaled(spec::sqrt(squares.total()), shift);
    column[0] = -spec::copysign(spec::wide::hypot(head, rest), head);
    tau(m, k) = (column[0] - head) / column[0];
    for (int64_t i = 1; i < count; ++i) column[i * step] /= head - column[0];
  }
};

// Applies reflector k to x from the left, over (matrix, column of x).
struct ApplyReflector {
  View<const double> reflectors;
  View<const double> tau;
  Matrices x;
  int64_t k;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / x.size(2);
    const double* v = &reflectors(m, k, k);
    double* y = &x(m, k, element % x.size(2));
    const int64_t count = x.size(1) - k;
    const int64_t v_step = reflectors.stride(1);
    const int64_t y_step = x.stride(1);
    const double tail =
        count == 1 ? 0 : spec::chain_dot(count - 1, v + v_step, v_step, y + y_step, y_step);
    const double factor = -tau(m, k) * (y[0] + tail);
    y[0] += factor;
    for (int64_t i = 1; i < count; ++i) {
      y[i * y_step] = spec::fma(factor, v[i * v_step], y[i * y_step]);
    }
  }
};

// Moves the first largest element of column k up to the diagonal, in each matrix. Pivots and `info`
// count from 1.
struct ChoosePivot {
  Matrices a;
  View<int32_t> pivots;
  int32_t* info;
  int64_t k;

  SAMEBITS_INLINE void operator()(int64_t m) const {
    int64_t best = k;
    for (int64_t row = k + 1; row < a.size(1); ++row) {
      if (spec::abs(a(m, row, k)) > spec::abs(a(m, best, k))) best = row;
    }
    pivots(m, k) = static_cast<int32_t>(best + 1);
    for (int64_t column = 0; column < a.size(2); ++column) {
      const double held = a(m, k, column);
      a(m, k, column) = a(m, best, column);
      a(m, best, column) = held;
    }
    if (a(m, k, k) == 0 && info[m] == 0) info[m] = static_cast<int32_t>(k + 1);
  }
};

// Eliminates column k, over (matrix, row below k).
struct EliminateRow {
  Matrices a;
  int64_t k;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / (a.size(1) - k - 1);
    const int64_t row = k + 1 + element % (a.size(1) - k - 1);
    if (a(m, k, k) == 0) return;
    const double factor = a(m, row, k) /= a(m, k, k);
    for (int64_t column = k + 1; column < a.size(2); ++column) {
      a(m, row, column) = spec::fma(-factor, a(m, k, column), a(m, row, column));
    }
  }
};

// The original row that each row of each factorisation holds.
struct PivotOrder {
  View<const int64_t> pivots;
  View<int64_t> order;

  SAMEBITS_INLINE void operator()(int64_t m) const {
    for (int64_t row = 0; row < order.size(1); ++row) order(m, row) = row;
    for (int64_t k = 0; k < pivots.size(1); ++k) {
      const int64_t other = pivots(m, k) - 1;
      if (other < 0 || other >= order.size(1)) continue;  // the caller's check may be pending
      const int64_t held = order(m, k);
      order(m, k) = order(m, other);
      order(m, other) = held;
    }
  }
};

}  // namespace samebits

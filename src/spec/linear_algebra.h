// The steps of QR and LU factorisation and of triangular solves, as bodies for `for_each`.
// Matrices are float64, as [batch, row, column]. Every sum is an ascending chain sum.
#pragma once

#include "spec/float64_functions.h"
#include "spec/layout.h"
#include "spec/sums.h"

namespace samebits {

using Matrices = View<double>;

namespace spec {

// std::swap, which device code may not call.
template <class T>
SAMEBITS_INLINE void exchange(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

SAMEBITS_INLINE double chain_dot(int64_t count, const double* a, int64_t a_step, const double* b,
                                 int64_t b_step) {
  Chain<Addition<double>> sum;
  for (int64_t first = 0; first < count; first += kChainLength) {
    const int64_t terms = lesser(kChainLength, count - first);
    double chain = 0;
    for (int64_t i = first; i < first + terms; ++i)
      chain = fma(a[i * a_step], b[i * b_step], chain);
    sum.add_run(chain, terms);
  }
  return sum.total();
}

}  // namespace spec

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
    const int64_t count = x.size(1) - k - 1;
    const double* v = &reflectors(m, k, k) + 1;
    double* y = &x(m, k, element % x.size(2));
    const double factor = -tau(m, k) * (y[0] + spec::chain_dot(count, v, 1, y + 1, 1));
    y[0] += factor;
    for (int64_t i = 0; i < count; ++i) y[1 + i] = spec::fma(factor, v[i], y[1 + i]);
  }
};

enum class Reflection : std::uint8_t {
  factor,      // x is `reflectors`. Each step makes one, and applies it to the later columns.
  accumulate,  // x is an identity. From the last down, reflector k meets the columns from k on.
  ascending,   // each reflector meets every column
  descending,
};

// All the steps of one of those. The columns of both matrices are contiguous.
struct ReflectArgs {
  Reflection reflection;
  Matrices reflectors;
  View<double> tau;
  Matrices x;
};

// All the steps of the next two bodies. Rows are contiguous, and `info` starts at 0.
struct LuArgs {
  Matrices a;
  View<int32_t> pivots;
  int32_t* info;
};

// Moves the first largest element of column k up to the diagonal, in each matrix. Pivots and `info`
// count from 1.
struct ChoosePivot : LuArgs {
  int64_t k;

  SAMEBITS_INLINE void operator()(int64_t m) const {
    int64_t best = k;
    for (int64_t row = k + 1; row < a.size(1); ++row) {
      if (spec::abs(a(m, row, k)) > spec::abs(a(m, best, k))) best = row;
    }
    pivots(m, k) = static_cast<int32_t>(best + 1);
    for (int64_t column = 0; column < a.size(2); ++column) {
      spec::exchange(a(m, k, column), a(m, best, column));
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
      spec::exchange(order(m, k), order(m, other));
    }
  }
};

}  // namespace samebits

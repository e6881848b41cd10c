// The implicitly shifted QR iteration, on a tridiagonal or a bidiagonal matrix whose largest
// elements are near 1. Each rotation of columns k and k + 1 is told to `turn(k, rotation)`.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "spec/scalar.h"

namespace samebits {

struct Givens {
  double cosine, sine;

  // The rotation that takes (x, y) to (length, 0). `x` becomes that length.
  static SAMEBITS_INLINE Givens zeroing(double& x, double y) {
    if (y == 0) return {1, 0};
    const double lift = x * x + y * y < 0x1p-900 ? 0x1p600 : 1;
    const double a = x * lift, b = y * lift;
    const double length = std::sqrt(a * a + b * b);
    x = lift == 1 ? length : length * 0x1p-600;
    return {a / length, b / length};
  }

  SAMEBITS_INLINE void turn(double& first, double& second) const {
    const double left = first;
    first = spec::fma(cosine, left, sine * second);
    second = spec::fma(-sine, left, cosine * second);
  }
};

namespace spec {

// The diagonal, and the elements beside it.
struct Band {
  std::span<double> d, e;

  // Calls sweep(first, last) on the last block that is not diagonal yet, until there is none.
  // Returns false if that takes too long.
  template <class Sweep>
  bool reduce(const Sweep& sweep) const {
    int64_t sweeps_left = 30 * std::ssize(d);
    for (int64_t last = std::ssize(d) - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && std::abs(e[first - 1]) > negligible) --first;
      if (first > 0) e[first - 1] = 0;
      if (first == last) {
        --last;
      } else if (sweeps_left-- == 0) {
        return false;
      } else {
        sweep(first, last);
      }
    }
    return true;
  }

  double largest() const {
    double top = 0;
    for (const double x : d) top = std::max(top, std::abs(x));
    for (const double x : e) top = std::max(top, std::abs(x));
    return top;
  }

  double negligible = 0x1p-54 * largest();
};

// Wilkinson's: the eigenvalue of a symmetric 2 x 2 matrix that is nearer to its last element.
inline double qr_shift(double first, double mixed, double last) {
  const double half = (first - last) / 2;
  const double root = std::sqrt(half * half + mixed * mixed);
  return last - mixed * mixed / (half + std::copysign(root, half));
}

template <class Turn>
bool diagonalize_tridiagonal(const Band& band, Turn& turn) {
  const std::span<double> d = band.d, e = band.e;
  return band.reduce([&](int64_t first, int64_t last) {
    double x = d[first] - qr_shift(d[last - 1], e[last - 1], d[last]);
    double bulge = e[first];
    for (int64_t k = first; k < last; ++k) {
      const Givens g = Givens::zeroing(x, bulge);
      if (k > first) e[k - 1] = x;
      const double t = (d[k + 1] - d[k]) * g.sine + 2 * g.cosine * e[k];
      d[k] += g.sine * t;
      d[k + 1] -= g.sine * t;
      x = e[k] = g.cosine * t - e[k];
      if (k + 1 < last) {
        bulge = g.sine * e[k + 1];
        e[k + 1] *= g.cosine;
      }
      turn(k, g);
    }
  });
}

// Demmel and Kahan's sweep without a shift, which moves a zero on the diagonal out at the end.
template <class Turn>
void sweep_unshifted(const Band& band, int64_t first, int64_t last, Turn& left, Turn& right) {
  const std::span<double> d = band.d, e = band.e;
  Givens columns{1, 0}, rows{1, 0};
  for (int64_t k = first; k < last; ++k) {
    double length = d[k] * columns.cosine;
    right(k, columns = Givens::zeroing(length, e[k]));
    if (k > first) e[k - 1] = rows.sine * length;
    d[k] = rows.cosine * length;
    left(k, rows = Givens::zeroing(d[k], d[k + 1] * columns.sine));
  }
  const double corner = d[last] * columns.cosine;
  e[last - 1] = corner * rows.sine;
  d[last] = corner * rows.cosine;
}

// Golub and Kahan's sweep.
template <class Turn>
void sweep_shifted(const Band& band, int64_t first, int64_t last, Turn& left, Turn& right) {
  const std::span<double> d = band.d, e = band.e;
  const double above = last - 1 > first ? e[last - 2] : 0;
  double x = d[first] * d[first] - qr_shift(d[last - 1] * d[last - 1] + above * above,
                                            d[last - 1] * e[last - 1],
                                            d[last] * d[last] + e[last - 1] * e[last - 1]);
  double bulge = d[first] * e[first];
  for (int64_t k = first; k < last; ++k) {
    const Givens columns = Givens::zeroing(x, bulge);
    if (k > first) e[k - 1] = x;
    const double beside = columns.cosine * e[k] - columns.sine * d[k];
    const double below = columns.cosine * d[k + 1];
    d[k] = columns.cosine * d[k] + columns.sine * e[k];
    const Givens rows = Givens::zeroing(d[k], columns.sine * d[k + 1]);
    x = e[k] = rows.cosine * beside + rows.sine * below;
    d[k + 1] = rows.cosine * below - rows.sine * beside;
    if (k + 1 < last) {
      bulge = rows.sine * e[k + 1];
      e[k + 1] *= rows.cosine;
    }
    right(k, columns);
    left(k, rows);
  }
}

// `e` lies above the diagonal. The values that are left may be negative.
template <class Turn>
bool diagonalize_bidiagonal(const Band& band, Turn& left, Turn& right) {
  return band.reduce([&](int64_t first, int64_t last) {
    bool is_singular = false;
    for (double& x : band.d.subspan(first, last + 1 - first)) {
      if (std::abs(x) > band.negligible) continue;
      x = 0;
      is_singular = true;
    }
    (is_singular ? sweep_unshifted<Turn> : sweep_shifted<Turn>)(band, first, last, left, right);
  });
}

}  // namespace spec
}  // namespace samebits

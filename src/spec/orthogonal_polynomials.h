// The classical orthogonal polynomials, in float64, by their three-term recurrences.
#pragma once

#include "spec/element_type.h"
#include "spec/float64_functions.h"

namespace samebits {

// The first four are Chebyshev's kinds. Each shifted one is the same at 2x - 1.
enum class Polynomial : std::uint8_t {
  t,
  u,
  v,
  w,
  shifted_t,
  shifted_u,
  shifted_v,
  shifted_w,
  legendre,
  laguerre,
  hermite_h,
  hermite_he,
};

namespace spec::wide {

// NaN where a polynomial of a lower degree has overflowed.
SAMEBITS_OUTLINED double by_recurrence(Polynomial kind, double x, int64_t degree) {
  double before = 1;
  double last = kind == Polynomial::u || kind == Polynomial::hermite_h ? 2 * x : x;
  if (kind == Polynomial::v || kind == Polynomial::w)
    last = 2 * x + (kind == Polynomial::w ? 1 : -1);
  if (kind == Polynomial::laguerre) last = 1 - x;
  for (int64_t step = 1; step < degree; ++step) {
    if (!is_finite(last)) return kNan;
    const auto k = static_cast<double>(step);
    double next = 0;
    switch (kind) {
      case Polynomial::legendre: next = fma((2 * k + 1) * x, last, -k * before) / (k + 1); break;
      case Polynomial::laguerre: next = fma(2 * k + 1 - x, last, -k * before) / (k + 1); break;
      case Polynomial::hermite_h: next = 2 * fma(x, last, -k * before); break;
      case Polynomial::hermite_he: next = fma(x, last, -k * before); break;
      default: next = fma(2 * x, last, -before);
    }
    before = last;
    last = next;
  }
  return last;
}

// For |x| up to 1, in a time that does not grow with the degree.
SAMEBITS_OUTLINED double chebyshev_by_angle(Polynomial kind, double x, double n) {
  // Reflection swaps the third and fourth kinds.
  const double sign = x < 0 && trunc(n / 2) != n / 2 ? -1 : 1;
  const double angle = acos(abs(x));
  if (kind == Polynomial::t) return sign * cos(n * angle);
  if (kind == Polynomial::u) return sign * (angle == 0 ? n + 1 : sin((n + 1) * angle) / sin(angle));
  if ((kind == Polynomial::v) != (x < 0)) return sign * cos((n + 0.5) * angle) / cos(angle / 2);
  return sign * (angle == 0 ? 2 * n + 1 : sin((n + 0.5) * angle) / sin(angle / 2));
}

// As in PyTorch, the degree is truncated, and one that is negative or no int64 gives 0.
SAMEBITS_OUTLINED double orthogonal_polynomial(double x, double degree, double family) {
  constexpr double kLongestRecurrence = 64;
  const double n = trunc(degree);
  if (!(n >= 0 && n < 0x1p63)) return 0;
  if (n == 0) return 1;
  const int row = static_cast<int>(saturate_to_int64(family));
  const bool is_shifted = row >= 4 && row < 8;
  const auto kind = static_cast<Polynomial>(is_shifted ? row - 4 : row);
  if (is_shifted) x = 2 * x - 1;
  if (kind <= Polynomial::w && n > kLongestRecurrence && abs(x) <= 1)
    return chebyshev_by_angle(kind, x, n);
  if (kind == Polynomial::legendre && abs(x) == 1) return chebyshev_by_angle(Polynomial::t, x, n);
  if (kind == Polynomial::laguerre && x == 0) return 1;
  return by_recurrence(kind, x, static_cast<int64_t>(n));
}

}  // namespace spec::wide
}  // namespace samebits

// The gamma family, the normal distribution's tails, and other rare functions, in float64.
// Special values are PyTorch's.
#pragma once

#include <type_traits>

#include "spec/gamma_functions.h"

namespace samebits::spec::wide {

inline constexpr double kRoot2 = 0x1.6a09e667f3bcdp+0;

SAMEBITS_OUTLINED double erfc(double x) {
  if (abs(x) < 0.5) return 1 - erf(x);
  return x < 0 ? 2 - erfc_tail(-x) : erfc_tail(x);
}

SAMEBITS_OUTLINED double erfcx(double x) {
  if (x < -27) return kInfinity64;
  return x < 0 ? 2 * exp_of(exact_product(x, x)) - scaled_erfc(-x) : scaled_erfc(x);
}

// The inverse of the standard normal distribution function.
SAMEBITS_OUTLINED double ndtri(double p) {
  if (!(p >= 0 && p <= 1)) return kNan;
  if (abs(p - 0.5) < 0.25) return kRoot2 * erfinv(2 * p - 1);
  return p < 0.5 ? -kRoot2 * erfc_inverse(2 * p) : kRoot2 * erfc_inverse(2 * (1 - p));
}

SAMEBITS_OUTLINED double log_ndtr(double x) {
  const double t = x / kRoot2;
  return x < -1 ? log(scaled_erfc(-t) / 2) - 0.5 * x * x : log1p(-erfc(t) / 2);
}

SAMEBITS_OUTLINED double sinc(double x) { return x == 0 ? 1 : sin_pi(x) / (kPi * x); }

SAMEBITS_OUTLINED double logaddexp(double a, double b) {
  if (a == b && !is_finite(a)) return a;
  return (a > b ? a : b) + log1p(exp(-abs(a - b)));
}

SAMEBITS_OUTLINED double logaddexp2(double a, double b) {
  if (a == b && !is_finite(a)) return a;
  return (a > b ? a : b) + log1p(exp2(-abs(a - b))) / kLn2;
}

SAMEBITS_INLINE double entr(double x) {
  if (x <= 0) return x == 0 ? 0 : -kInfinity64;
  return -x * log(x);
}

SAMEBITS_INLINE double xlog1py(double x, double y) {
  return x == 0 && !is_nan(y) ? 0 : x * log1p(y);
}

// exp(-|x|) times the modified Bessel function of order 0 or 1: its power series up to 30, and its
// asymptotic series beyond.
SAMEBITS_OUTLINED double scaled_bessel_i(double x, double order) {
  const double a = abs(x);
  order = order == 1 ? 1 : 0;  // any other could keep the series from ending
  double term = a < 30 && order == 1 ? a / 2 : 1;
  double sum = term;
  for (int step = 1; abs(term) > 0x1p-56 * sum; ++step) {
    const double k = step;
    term *= a < 30 ? a * a / (4 * k * (k + order))
                   : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * a);
    sum += term;
  }
  const double y = a < 30 ? sum * exp(-a) : sum / (kRoot2 * kRootPi * sqrt(a));
  return order == 1 ? copysign(y, x) : y;
}

SAMEBITS_OUTLINED double bessel_i(double x, double order) {
  const double half = exp(abs(x) / 2);
  return scaled_bessel_i(x, order) * half * half;
}

// These ignore one NaN, and order -0 below +0.
SAMEBITS_INLINE double fmax(double a, double b) {
  return a > b || is_nan(b) || (a == b && copysign(1.0, b) < 0) ? a : b;
}
SAMEBITS_INLINE double fmin(double a, double b) { return -fmax(-a, -b); }

SAMEBITS_INLINE double heaviside(double x, double at_zero) {
  if (x == 0) return at_zero;
  return x > 0 ? 1 : 0;
}

SAMEBITS_INLINE double angle(double x) {
  if (is_nan(x)) return x;
  return x < 0 ? kPi : 0;
}

SAMEBITS_INLINE double mantissa_of(double x) {
  return scaled(x, static_cast<int64_t>(-exponent_of(x)));
}

SAMEBITS_OUTLINED double ldexp(double x, double exponent) {
  if (!is_finite(exponent) || trunc(exponent) != exponent) return x * exp2(exponent);
  const double total = fmax(fmin(exponent + exponent_of(x), 2000.0), -2000.0);
  return scaled(mantissa_of(x), static_cast<int64_t>(total));
}

template <class T>
SAMEBITS_INLINE T nextafter(T from, T to) {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  if (is_nan(from) || is_nan(to)) return kNan;
  if (from == to) return to;
  if (from == 0) return copysign(bit_cast<T>(Bits{1}), to);
  return bit_cast<T>(bit_cast<Bits>(from) + ((from < to) == (from > 0) ? 1 : -1));
}

}  // namespace samebits::spec::wide

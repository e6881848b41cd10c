// The elementary functions in float64. Zeros, infinities and NaN come out as C's do.
#pragma once

#include "spec/pair.h"
#include "spec/wide_functions.h"

namespace samebits::spec {

inline constexpr double kPi = 0x1.921fb54442d18p+1;
inline constexpr double kRootPi = 0x1.c5bf891b4ef6bp+0;

SAMEBITS_INLINE bool is_finite(double x) { return abs(x) < kInfinity64; }

// x * 2^exponent, for an exponent within 2,044 of zero.
SAMEBITS_INLINE double scaled(double x, int64_t exponent) {
  const int64_t half = exponent / 2;
  return x * bit_cast<double>((half + 1023) << 52) *
         bit_cast<double>((exponent - half + 1023) << 52);
}

// exp(x) = 2^exponent * (1 + rest)
struct Exponential {
  int64_t exponent;
  Pair rest;
};

SAMEBITS_OUTLINED Exponential split_exp(Pair x) {
  const double exponent = (x.high * 0x1.71547652b82fep+0 + 0x1.8p52) - 0x1.8p52;
  const Pair t = exact_sum(fma(exponent, -ln2().high, x.high), x.low - exponent * ln2().low);
  const double tail = t.high * t.high * exp_remainder64(t.high) + t.low * (1 + t.high);
  return {static_cast<int64_t>(exponent), exact_sum(t.high, tail)};
}

SAMEBITS_OUTLINED double exp_of(Pair x) {
  if (!(abs(x.high) < 750)) return x.high < 0 ? 0 : x.high + kInfinity64;
  const auto [exponent, rest] = split_exp(x);
  return scaled((Pair{1} + rest).high, exponent);
}

// |x| must be at most 700.
SAMEBITS_OUTLINED Pair expm1_of(double x) {
  const auto [exponent, rest] = split_exp({x});
  const double unit = scaled(1, exponent);
  return exact_sum(unit, -1) + Pair{rest.high * unit, rest.low * unit};
}

// `x` must be positive and finite.
SAMEBITS_OUTLINED Pair log_of(Pair x) {
  constexpr int64_t kRootHalf = 0x3fe6a09e667f3bcd;
  const bool subnormal = x.high < 0x1p-1022;
  const int64_t bits = bit_cast<int64_t>(subnormal ? x.high * 0x1p52 : x.high) - kRootHalf;
  const auto exponent = static_cast<double>((bits >> 52) - (subnormal ? 52 : 0));
  const auto mantissa = bit_cast<double>((bits & 0xfffffffffffff) + kRootHalf);
  const Pair s = Pair{mantissa - 1} / exact_sum(mantissa, 1);
  const Pair t = s * s;
  const Pair two_thirds{0x1.5555555555555p-1, 0x1.5555555555555p-55};
  const Pair series = Pair{2} + t * (two_thirds + Pair{t.high * log_remainder64(t.high)});
  const double lost = x.low / x.high;
  return ln2() * Pair{exponent} + s * series + Pair{lost, -0.5 * lost * lost};
}

SAMEBITS_INLINE bool has_finite_log(double x) { return x > 0 && x < kInfinity64; }

SAMEBITS_INLINE double exp(double x) { return exp_of({x}); }

SAMEBITS_OUTLINED double expm1(double x) {
  if (x == 0 || x < -40) return x == 0 ? x : -1;
  return x < 700 ? expm1_of(x).high : exp(x);
}

SAMEBITS_OUTLINED double log(double x) {
  return has_finite_log(x) ? log_of({x}).high : on_log_domain(x, x);
}

SAMEBITS_OUTLINED double log1p(double x) {
  if (abs(x) < 0x1p-54) return x;
  return has_finite_log(1 + x) ? log_of(exact_sum(1, x)).high : on_log_domain(1 + x, x);
}

SAMEBITS_OUTLINED double tanh(double x) {
  if (!(abs(x) > 0x1p-28)) return x;
  const Pair e = expm1_of(abs(x) < 20 ? 2 * abs(x) : 40);
  return copysign((e / (e + Pair{2})).high, x);
}

SAMEBITS_OUTLINED double sigmoid(double x) {
  if (!(abs(x) < 40)) return x > 0 ? 1 : exp(x);
  return (Pair{1} / (expm1_of(-x) + Pair{2})).high;
}

// exp(x^2) erfc(x), for x >= 0.
SAMEBITS_OUTLINED double scaled_erfc(double x) {
  if (!(x < 0x1p60)) return 1 / kRootPi / x;
  const double t = (exact_sum(x, -4) / exact_sum(x, 4)).high;
  return (exact_sum(1, scaled_erfc64(t)) / exact_sum(1, 2 * x)).high;
}

// erfc(x), for x >= 0.
SAMEBITS_INLINE double erfc_tail(double x) {
  return x > 28 ? 0 : scaled_erfc(x) * exp_of(-exact_product(x, x));
}

SAMEBITS_OUTLINED double erf(double x) {
  if (abs(x) < 1) return fma(x, erf_remainder64(x * x), x);
  return copysign(1 - erfc_tail(abs(x)), x);
}

namespace wide {

SAMEBITS_OUTLINED double exp2(double x) { return abs(x) < 1100 ? exp_of(ln2() * Pair{x}) : exp(x); }

SAMEBITS_OUTLINED double log2(double x) {
  return has_finite_log(x) ? (log_of({x}) / ln2()).high : log(x);
}

SAMEBITS_OUTLINED double log10(double x) {
  return has_finite_log(x) ? (log_of({x}) / ln10()).high : log(x);
}

SAMEBITS_OUTLINED double pow(double base, double exponent) {
  if (base == 1 || exponent == 0) return 1;
  if (is_nan(base) || is_nan(exponent)) return kNan;
  const double a = abs(base);
  const bool whole = trunc(exponent) == exponent;
  const bool odd = whole && trunc(exponent * 0.5) != exponent * 0.5;
  double y = 1;
  if (base < 0 && !whole && a != kInfinity64) return kNan;
  if (a != 1 && (!has_finite_log(a) || abs(exponent) > 0x1p70)) {
    y = (a < 1) == (exponent > 0) ? 0 : kInfinity64;
  } else if (a != 1) {
    y = exp_of(log_of({a}) * Pair{exponent});
  }
  return odd ? copysign(y, base) : y;
}

// |x| = (4k + quadrant) * pi/2 + angle, with the angle in [-pi/4, pi/4].
struct ReducedPair {
  uint64_t quadrant;
  Pair angle;
};

// Multiplies the mantissa by the 192 bits of 2/pi that reach the result, in integers.
SAMEBITS_OUTLINED ReducedPair reduce_angle(double x) {
  if (abs(x) < 0.785) return {0, {abs(x)}};
  using Unsigned = unsigned __int128;
  const auto bits = bit_cast<int64_t>(abs(x));
  const Unsigned mantissa = (bits & 0xfffffffffffff) | 0x10000000000000;
  const int64_t first_bit = (bits >> 52) - 1013;
  uint64_t window[3];
  for (int64_t i = 0, word = first_bit / 64; i < 3; ++i, ++word) {
    const Unsigned words = Unsigned{two_over_pi_word(word)} << 64 | two_over_pi_word(word + 1);
    window[i] = static_cast<uint64_t>(words << (first_bit % 64) >> 64);
  }
  // Two bits of quadrant, then 126 of fraction, which are converted in three exact parts.
  const Unsigned turns =
      (mantissa * window[0] << 64) + mantissa * window[1] + (mantissa * window[2] >> 64);
  const Unsigned quadrant = (turns + (Unsigned{1} << 125)) >> 126;
  const auto fraction = static_cast<__int128>(turns - (quadrant << 126));
  constexpr int64_t kPart = (int64_t{1} << 42) - 1;
  const auto top = static_cast<double>(static_cast<int64_t>(fraction >> 84));
  const auto middle = static_cast<double>(static_cast<int64_t>(fraction >> 42) & kPart);
  const auto bottom = static_cast<double>(static_cast<int64_t>(fraction) & kPart);
  const Pair quarters = exact_sum(top * 0x1p-42, middle * 0x1p-84) + Pair{bottom * 0x1p-126};
  return {static_cast<uint64_t>(quadrant), quarters * half_pi()};
}

SAMEBITS_OUTLINED Pair sine_in_quadrant(uint64_t quadrant, Pair angle) {
  const Pair t = angle * angle;
  const Pair y = (quadrant & 1) != 0
                     ? Pair{1} + t * exact_sum(-0.5, t.high * cos_remainder64(t.high))
                     : angle + angle * t * Pair{sin_remainder64(t.high)};
  return (quadrant & 2) != 0 ? -y : y;
}

SAMEBITS_OUTLINED double sin(double x) {
  if (!is_finite(x)) return kNan;
  const auto [quadrant, angle] = reduce_angle(x);
  return sine_in_quadrant(quadrant, angle).high * copysign(1.0, x);
}

SAMEBITS_OUTLINED double cos(double x) {
  if (!is_finite(x)) return kNan;
  const auto [quadrant, angle] = reduce_angle(x);
  return sine_in_quadrant(quadrant + 1, angle).high;
}

SAMEBITS_OUTLINED double tan(double x) {
  if (!is_finite(x)) return kNan;
  const auto [quadrant, angle] = reduce_angle(x);
  return (sine_in_quadrant(quadrant, angle) / sine_in_quadrant(quadrant + 1, angle)).high *
         copysign(1.0, x);
}

// The angle of the point (x, y), which are not negative, and of which the larger is near 1.
SAMEBITS_OUTLINED Pair angle_of(Pair y, Pair x) {
  const bool steep = y.high > x.high;
  Pair ratio = steep ? x / y : y / x;
  const bool shifted = ratio.high > 0.4142;
  if (shifted) ratio = (ratio - Pair{1}) / (ratio + Pair{1});
  const Pair t = ratio * ratio;
  Pair angle = ratio + ratio * t * Pair{atan_remainder64(t.high)};
  if (shifted) angle = angle + half_pi() * Pair{0.5};
  return steep ? half_pi() - angle : angle;
}

// The e for which |x| / 2^e lies in [0.5, 1), or 0 if there is none.
SAMEBITS_INLINE double exponent_of(double x) {
  if (!has_finite_log(abs(x))) return 0;
  const bool subnormal = abs(x) < 0x1p-1022;
  const int64_t field = bit_cast<int64_t>(subnormal ? abs(x) * 0x1p52 : abs(x)) >> 52;
  return static_cast<double>(field - (subnormal ? 1074 : 1022));
}

SAMEBITS_OUTLINED double atan2(double y, double x) {
  if (is_nan(x) || is_nan(y)) return kNan;
  double run = abs(x);
  double rise = abs(y);
  if (run == kInfinity64 || rise == kInfinity64) {
    run = run == kInfinity64 ? 1 : 0;
    rise = rise == kInfinity64 ? 1 : 0;
  }
  const auto shift = static_cast<int64_t>(-exponent_of(run > rise ? run : rise));
  const Pair angle = rise == 0 ? Pair{0} : angle_of({scaled(rise, shift)}, {scaled(run, shift)});
  return copysign((copysign(1.0, x) < 0 ? half_pi() * Pair{2} - angle : angle).high, y);
}

SAMEBITS_INLINE double atan(double x) { return abs(x) < 0x1p-28 ? x : atan2(x, 1.0); }

SAMEBITS_INLINE Pair other_leg(double x) { return root_of(exact_sum(1, x) * exact_sum(1, -x)); }

SAMEBITS_OUTLINED double asin(double x) {
  return abs(x) <= 1 ? copysign(angle_of({abs(x)}, other_leg(x)).high, x) : kNan;
}

SAMEBITS_OUTLINED double acos(double x) {
  if (!(abs(x) <= 1)) return kNan;
  const Pair angle = angle_of(other_leg(x), {abs(x)});
  return (x < 0 ? half_pi() * Pair{2} - angle : angle).high;
}

SAMEBITS_OUTLINED double cosh(double x) {
  if (!(abs(x) < 30)) return is_finite(x) ? exp_of(Pair{abs(x)} - ln2()) : abs(x);
  const Pair e = expm1_of(abs(x)) + Pair{1};
  return 0.5 * (e + Pair{1} / e).high;
}

SAMEBITS_OUTLINED double sinh(double x) {
  if (abs(x) < 0x1p-28) return x;
  if (!(abs(x) < 30)) return copysign(cosh(x), x);
  const Pair e = expm1_of(abs(x));
  return copysign(0.5 * (e + e / (e + Pair{1})).high, x);
}

// log(x + sqrt(x^2 + offset))
SAMEBITS_OUTLINED double inverse_hyperbolic(double x, double offset) {
  if (x > 0x1p30) return is_finite(x) ? (log_of({x}) + ln2()).high : x;
  return log_of(Pair{x} + root_of(exact_product(x, x) + Pair{offset})).high;
}

SAMEBITS_INLINE double asinh(double x) {
  return abs(x) > 0x1p-28 ? copysign(inverse_hyperbolic(abs(x), 1), x) : x;
}

SAMEBITS_INLINE double acosh(double x) { return x >= 1 ? inverse_hyperbolic(x, -1) : kNan; }

SAMEBITS_OUTLINED double atanh(double x) {
  if (!(abs(x) < 1)) return abs(x) == 1 ? x * kInfinity64 : kNan;
  return abs(x) < 0x1p-28 ? x : 0.5 * log_of(exact_sum(1, x) / exact_sum(1, -x)).high;
}

SAMEBITS_OUTLINED double hypot(double x, double y) {
  if (abs(x) == kInfinity64 || abs(y) == kInfinity64) return kInfinity64;
  const auto shift = static_cast<int64_t>(exponent_of(abs(x) > abs(y) ? x : y));
  const double a = scaled(x, -shift);
  const double b = scaled(y, -shift);
  return scaled(root_of(exact_product(a, a) + exact_product(b, b)).high, shift);
}

// The y for which erfc(y) = tail, in [0, 0.5]: Newton's method on log(erfc(y)).
SAMEBITS_OUTLINED double erfc_inverse(double tail) {
  if (tail == 0) return kInfinity64;
  const Pair goal = log_of({tail});
  const double w = -(goal.high + log(2 - tail));
  double y = w < 5    ? erfinv_centre_wide(w - 2.5) * (1 - tail)
             : w < 22 ? erfinv_tail_wide(sqrt(w) - 3.5) * (1 - tail)
                      : sqrt(w);
  for (int steps = w < 22 ? 1 : 5; steps > 0; --steps) {
    const double ratio = scaled_erfc(y);
    y += (log_of({ratio}) - exact_product(y, y) - goal).high * ratio * (kRootPi / 2);
  }
  return y;
}

SAMEBITS_OUTLINED double erfinv(double x) {
  if (!(abs(x) < 0.5)) return abs(x) <= 1 ? copysign(erfc_inverse(1 - abs(x)), x) : kNan;
  if (x == 0) return x;
  const double y = x * erfinv_centre_wide(-log1p(-x * x) - 2.5);
  return y - fma(y, erf_remainder64(y * y), y - x) * exp(y * y) * (kRootPi / 2);
}

}  // namespace wide
}  // namespace samebits::spec

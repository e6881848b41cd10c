// The rarer float32 functions. They compute in double and round once.
#pragma once

#include "spec/functions.h"

namespace samebits::spec::wide {

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;
inline constexpr double kLog10Of2 = 0x1.34413509f79ffp-2;

// `x` must be positive and normal.
SAMEBITS_INLINE double log2_of(double x) {
  constexpr int64_t kRootHalf = 0x3fe6a09e667f3bcd;
  const int64_t bits = bit_cast<int64_t>(x) - kRootHalf;
  const auto mantissa = bit_cast<double>((bits & 0xfffffffffffff) + kRootHalf);
  const double s = (mantissa - 1) / (mantissa + 1);
  return static_cast<double>(bits >> 52) + s * log2_wide(s * s);
}

SAMEBITS_INLINE float exp2_of(double x) {
  if (!(abs(x) < 200)) return x < 0 ? 0.0F : static_cast<float>(x) + kInfinity;
  const double exponent = (x + 0x1.8p52) - 0x1.8p52;
  const auto scale = bit_cast<double>((static_cast<int64_t>(exponent) + 1023) << 52);
  return static_cast<float>(exp2_wide(x - exponent) * scale);
}

// |x| = (4k + quadrant) * pi/2 + angle, with the angle in [-pi/4, pi/4].
struct Reduced {
  uint64_t quadrant;
  double angle;
};

// Multiplies the mantissa by the 96 bits of 2/pi that reach the result, in integers.
SAMEBITS_INLINE Reduced reduce_angle(float x) {
  if (abs(x) < 0.785F) return {0, abs(x)};
  constexpr uint32_t kTwoOverPi[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                     0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
  const auto bits = bit_cast<uint32_t>(abs(x));
  const uint64_t mantissa = (bits & 0x7fffff) | 0x800000;
  const uint32_t first_bit = (bits >> 23) - 120;
  uint64_t window[3];
  for (uint32_t i = 0; i < 3; ++i) {
    const uint32_t* words = kTwoOverPi + first_bit / 32 + i;
    window[i] = ((uint64_t{words[0]} << 32 | words[1]) << (first_bit % 32)) >> 32;
  }
  // Two bits of quadrant, then 62 of fraction.
  const uint64_t turns =
      (mantissa * window[0] << 32) + mantissa * window[1] + (mantissa * window[2] >> 32);
  const uint64_t quadrant = (turns + (uint64_t{1} << 61)) >> 62;
  const auto fraction = static_cast<int64_t>(turns - (quadrant << 62));
  return {quadrant, static_cast<double>(fraction) * 0x1.921fb54442d18p-62};
}

SAMEBITS_INLINE double sine_in_quadrant(uint64_t quadrant, double angle) {
  const double t = angle * angle;
  const double y = (quadrant & 1) != 0 ? cos_wide(t) : angle * sin_wide(t);
  return (quadrant & 2) != 0 ? -y : y;
}

SAMEBITS_INLINE float sin(float x) {
  if (!(abs(x) < kInfinity)) return kNan;
  const auto [quadrant, angle] = reduce_angle(x);
  return static_cast<float>(sine_in_quadrant(quadrant, angle)) * copysign(1.0F, x);
}

SAMEBITS_INLINE float cos(float x) {
  if (!(abs(x) < kInfinity)) return kNan;
  const auto [quadrant, angle] = reduce_angle(x);
  return static_cast<float>(sine_in_quadrant(quadrant + 1, angle));
}

SAMEBITS_INLINE float tan(float x) {
  if (!(abs(x) < kInfinity)) return kNan;
  const auto [quadrant, angle] = reduce_angle(x);
  const double y = sine_in_quadrant(quadrant, angle) / sine_in_quadrant(quadrant + 1, angle);
  return static_cast<float>(y) * copysign(1.0F, x);
}

SAMEBITS_INLINE float exp2(float x) { return exp2_of(x); }

SAMEBITS_INLINE float log2(float x) {
  return on_log_domain(x, static_cast<float>(log2_of(abs(x))));
}

SAMEBITS_INLINE float log10(float x) {
  return on_log_domain(x, static_cast<float>(log2_of(abs(x)) * kLog10Of2));
}

SAMEBITS_INLINE float erfinv(float x) {
  if (!(abs(x) < 1)) return abs(x) == 1 ? copysign(kInfinity, x) : kNan;
  const double w = -kLn2 * log2_of((1.0 - x) * (1.0 + x));
  const double ratio = w < 5 ? erfinv_centre_wide(w - 2.5) : erfinv_tail_wide(sqrt(w) - 3.5);
  return static_cast<float>(ratio * x);
}

// The special cases are those of C's pow.
SAMEBITS_INLINE float pow(float base, float exponent) {
  if (base == 1 || exponent == 0) return 1;
  if (is_nan(base) || is_nan(exponent)) return kNan;
  const float a = abs(base);
  const bool whole = trunc(exponent) == exponent;
  const bool odd = whole && trunc(exponent * 0.5F) != exponent * 0.5F;
  float y = 1;
  if (a == 0 || a == kInfinity) {
    y = (a == 0) == (exponent > 0) ? 0 : kInfinity;
  } else if (base < 0 && !whole) {
    return kNan;
  } else if (a != 1) {
    y = exp2_of(exponent * log2_of(a));
  }
  return odd ? copysign(y, base) : y;
}

// Exact, by long division: every subtraction is between numbers within a factor of two.
template <class T>
SAMEBITS_INLINE T fmod(T x, T y) {
  const T divisor = abs(y);
  T rest = abs(x);
  if (!(rest < kInfinity && divisor > 0)) return kNan;
  if (rest < divisor) return x;
  T step = divisor;
  while (step + step <= rest) step += step;
  for (; step > divisor; step *= T(0.5)) {
    if (rest >= step) rest -= step;
  }
  return copysign(rest >= divisor ? rest - divisor : rest, x);
}

// The remainder with the divisor's sign, as Python's %.
template <class T>
SAMEBITS_INLINE T remainder(T x, T y) {
  const T rest = fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

// As Python's //, which agrees with `remainder` where floor(x / y) would not.
template <class T>
SAMEBITS_INLINE T floor_divide(T x, T y) {
  if (y == 0) return x / y;
  const T rest = fmod(x, y);
  T quotient = (x - rest) / y;
  if (rest != 0 && (rest < 0) != (y < 0)) quotient -= 1;
  if (quotient == 0) return copysign(T(0), x / y);
  const T below = floor(quotient);
  return quotient - below > T(0.5) ? below + 1 : below;
}

}  // namespace samebits::spec::wide

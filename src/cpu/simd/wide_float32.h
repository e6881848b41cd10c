// The functions of spec::wide on vectors of doubles that give the float32 forms once they are
// rounded, for the loops of wide_map.cc.
#pragma once

#include "cpu/simd/special_functions.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD::float32 {

using float64::acosh, float64::angle, float64::asinh, float64::bessel_i, float64::cosh;
using float64::digamma, float64::erfc, float64::erfcx, float64::exponent_of, float64::fmax;
using float64::fmin, float64::fmod, float64::heaviside, float64::hypot, float64::ldexp;
using float64::log_ndtr, float64::logaddexp2, float64::mantissa_of, float64::ndtri;
using float64::remainder, float64::scaled_bessel_i, float64::sinc, float64::sinh;
using float64::spherical_bessel_j0, float64::xlog1py;

SAMEBITS_INLINE Partial floor_divide(Doubles x, Doubles y) {
  return float64::floor_divide_as<float>(x, y);
}

SAMEBITS_INLINE Doubles log2_of(Doubles x) {
  Doubles exponent;
  const Doubles mantissa = mantissa_near_one(x, exponent);
  const Doubles s = (mantissa - 1.0) / (mantissa + 1.0);
  return exponent + s * log2_wide(s * s);
}

SAMEBITS_INLINE Partial exp2(Doubles x) {
  const Doubles exponent = (x + 0x1.8p52) - 0x1.8p52;
  return {exp2_wide(x - exponent) * power_of_two(exponent), abs(x) < 200.0};
}

SAMEBITS_INLINE Partial log2(Doubles x) { return {log2_of(x), is_positive_normal(x)}; }
SAMEBITS_INLINE Partial log10(Doubles x) {
  return {log2_of(x) * spec::wide::kLog10Of2, is_positive_normal(x)};
}

SAMEBITS_INLINE Partial pow(Doubles base, Doubles exponent) {
  const Partial y = exp2(exponent * log2_of(base));
  return {select(base == 1.0 || exponent == 0.0, 1.0, y.value),
          y.is_done && is_positive_normal(base)};
}

SAMEBITS_INLINE Partial erfinv(Doubles x) {
  const Doubles w = -spec::wide::kLn2 * log2_of((1.0 - x) * (1.0 + x));
  Doubles ratio = erfinv_centre_wide(w - 2.5);
  if (any(w >= 5.0)) ratio = select(w < 5.0, ratio, erfinv_tail_wide(sqrt(w) - 3.5));
  return {ratio * x, abs(x) < 1.0};
}

// The rest are defined as a float64 result, rounded. A cheaper estimate gives the same float
// wherever every number within its error does (Ziv, 1991). `size` bounds the estimate's terms, and
// their roundings add up to less than a tenth of the allowance. It must not be a subnormal float.
SAMEBITS_INLINE Partial estimate(Doubles y, Doubles size, Mask<double> is_in_range) {
  constexpr uint64_t kHalfUlp = uint64_t{1} << 28;
  const Words low = to_bits(fma(size, -0x1p-44, abs(y))) + kHalfUlp;
  const Words high = to_bits(fma(size, 0x1p-44, abs(y))) + kHalfUlp;
  return {y, is_in_range && from_bits(low & -2 * kHalfUlp) == from_bits(high & -2 * kHalfUlp)};
}

// |x| less the nearest multiple of pi/2. The specification's angle is within 2^-60 of it, but for
// its last rounding, and is the same below 0.785.
struct Reduced {
  SAMEBITS_INLINE explicit Reduced(Doubles x) {
    const Doubles shifted = fma(abs(x), 2 / spec::kPi, 0x1.8p52);
    const Doubles turns = shifted - 0x1.8p52;
    quadrant = to_bits(shifted);
    angle = fma(turns, -half_pi().low, fma(turns, -half_pi().high, abs(x)));
    doubt = turns * 0x1p-13;
    limited = select(abs(x) < 0x1p25, abs(angle), 1.0);
  }

  SAMEBITS_INLINE Doubles sine(uint64_t more_quadrants) const {
    const Words turned = quadrant + more_quadrants;
    const Doubles t = angle * angle;
    const Doubles y = select(has_bit(turned, 1), cos_wide(t), angle * sin_wide(t));
    return select(has_bit(turned, 2), -y, y);
  }

  // Nearer to an edge, the specification may have chosen the other quadrant.
  SAMEBITS_INLINE Mask<double> is_sure() const { return limited < spec::kPi / 4 - 0x1p-40; }

  Words quadrant;
  Doubles angle;
  Doubles doubt;    // the angle's share in an estimate's size
  Doubles limited;  // |angle|, or 1 where x is too large for this reduction
};

SAMEBITS_INLINE Partial sin(Doubles x) {
  const Reduced reduced(x);
  const Doubles y = reduced.sine(0);
  return estimate(y * copysign(1.0, x), abs(y) + reduced.doubt, reduced.is_sure());
}

SAMEBITS_INLINE Partial cos(Doubles x) {
  const Reduced reduced(x);
  const Doubles y = reduced.sine(1);
  return estimate(y, abs(y) + reduced.doubt, reduced.is_sure());
}

SAMEBITS_INLINE Partial tan(Doubles x) {
  const Reduced reduced(x);
  const Doubles y = reduced.sine(0) / reduced.sine(1);
  return estimate(y * copysign(1.0, x), fma(fma(y, y, 1.0), reduced.doubt, abs(y)),
                  reduced.is_sure());
}

SAMEBITS_INLINE Partial atan2(Doubles y, Doubles x) {
  const Mask<double> is_steep = abs(y) > abs(x);
  const Doubles low = abs(select(is_steep, x, y));
  const Doubles high = abs(select(is_steep, y, x));
  const Mask<double> is_shifted = low > 0.4142 * high;
  const Doubles ratio = select(is_shifted, low - high, low) / select(is_shifted, low + high, high);
  const Doubles t = ratio * ratio;
  Doubles angle =
      fma(ratio * t, atan_remainder64(t), ratio) + select(is_shifted, spec::kPi / 4, 0.0);
  angle = select(is_steep, spec::kPi / 2 - angle, angle);
  angle = select(x < 0.0, spec::kPi - angle, angle);
  return estimate(copysign(angle, y), angle,
                  is_positive_normal(high) && (angle > 0x1p-126 || low == 0.0));
}

SAMEBITS_INLINE Partial atan(Doubles x) { return atan2(x, 1.0); }
SAMEBITS_INLINE Partial asin(Doubles x) { return atan2(x, sqrt((1.0 - x) * (1.0 + x))); }
SAMEBITS_INLINE Partial acos(Doubles x) { return atan2(sqrt((1.0 - x) * (1.0 + x)), x); }

SAMEBITS_INLINE Doubles plain_log(Doubles x) {
  Doubles exponent;
  const Doubles mantissa = mantissa_near_one(x, exponent);
  const Doubles s = (mantissa - 1.0) / (mantissa + 1.0);
  const Doubles t = s * s;
  return fma(exponent, ln2().high, s * fma(t, fma(t, log_remainder64(t), 2.0 / 3), 2.0));
}

SAMEBITS_INLINE Partial entr(Doubles x) {
  const Doubles y = select(x == 0.0, 0.0, -x * plain_log(x));
  return estimate(y, abs(y), x == 0.0 || (x > 0x1p-120 && x < 0x1p100));
}

// Near 0, the rounding of the ratio would be most of the logarithm.
SAMEBITS_INLINE Partial atanh(Doubles x) {
  const Doubles t = x * x;
  const Doubles series = x * fma(t, fma(t, 0.5 * log_remainder64(t), 1.0 / 3), 1.0);
  const Doubles y = select(t < 0.029, series, 0.5 * plain_log((1.0 + x) / (1.0 - x)));
  return estimate(y, abs(y), abs(x) < 1.0);
}

SAMEBITS_INLINE Partial logaddexp(Doubles a, Doubles b) {
  const Doubles gap = select(abs(a - b) < 100.0, -abs(a - b), -100.0);
  const Doubles exponent = (gap * 0x1.71547652b82fep+0 + 0x1.8p52) - 0x1.8p52;
  const Doubles t = fma(exponent, -ln2().low, fma(exponent, -ln2().high, gap));
  const Doubles power = (1.0 + fma(t * t, exp_remainder64(t), t)) * power_of_two(exponent);
  const Doubles larger = select(a > b, a, b);
  return estimate(larger + plain_log(1.0 + power), abs(larger) + 1.0,
                  abs(larger) < 0x1p127 && !is_nan(a));
}

// Stirling's series, from 8 up.
SAMEBITS_INLINE Partial lgamma(Doubles x) {
  const Mask<double> is_small = x < 8.0;
  Doubles product = x;
#pragma GCC unroll 7
  for (int k = 1; k < 8; ++k) product = product * (x + k);
  const Doubles z = select(is_small, x + 8.0, x);
  const Doubles inverse = 1.0 / z;
  Doubles series = 0.0;
#pragma GCC unroll 9
  for (int k = spec::wide::kBernoulliNumbers - 1; k >= 0; --k) {
    const double factor = spec::wide::bernoulli_number(k) / ((2 * k + 2) * (2 * k + 1));
    series = fma(series, inverse * inverse, factor);
  }
  const Doubles head = (z - 0.5) * plain_log(z);
  const Doubles shift = plain_log(select(is_small, product, 1.0));
  return estimate(fma(series, inverse, head - z + 0x1.d67f1c864beb5p-1) - shift, head + abs(shift),
                  is_positive_normal(x));
}

}  // namespace samebits::cpu::SAMEBITS_SIMD::float32
SAMEBITS_SIMD_END

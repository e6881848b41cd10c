// The functions of spec::wide on vectors of doubles, for the loops of wide_map.cc. Those in
// `float64` have the roundings of the float64 forms, and those in `float32` give the float32 forms
// once they are rounded.
#pragma once

#include "cpu/simd/float64_functions.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

// So far from both ends of the range that scaling by a power of two changes no rounding.
SAMEBITS_INLINE Mask<double> is_moderate(Doubles x) {
  return abs(x) > 0x1p-150 && abs(x) < 0x1p150;
}

namespace float64 {

SAMEBITS_INLINE Partial exp2(Doubles x) { return {exp_of(ln2() * Pair{x}), abs(x) < 1100.0}; }
SAMEBITS_INLINE Partial log2(Doubles x) {
  return {(log_of(x) / ln2()).high, is_positive_normal(x)};
}
SAMEBITS_INLINE Partial log10(Doubles x) {
  return {(log_of(x) / ln10()).high, is_positive_normal(x)};
}

SAMEBITS_INLINE Partial pow(Doubles base, Doubles exponent) {
  return {select(base == 1.0 || exponent == 0.0, 1.0, exp_of(log_of(base) * Pair{exponent})),
          is_positive_normal(base) && abs(exponent) <= 0x1p70};
}

// For |x| below 2^54, where the bits of 2 / pi that reach the result start in its first word.
SAMEBITS_INLINE Pair reduce_angle(Doubles x, Words& quadrant) {
  const Mask<double> is_small = abs(x) < 0.785;
  const Words bits = to_bits(select(is_small || !(abs(x) < 0x1p54), 1.0, abs(x)));
  const Words mantissa = (bits & 0xfffffffffffff) | 0x10000000000000;
  const Words first_bit = (bits >> 52) - 1013;
  Words high[3], low[3];
#pragma GCC unroll 3
  for (int i = 0; i < 3; ++i) {
    const Words window = shift_left(two_over_pi_word(i), first_bit) |
                         shift_right(two_over_pi_word(i + 1), 64 - first_bit);
    multiply_wide(mantissa, window, high[i], low[i]);
  }
  const Words lower = low[1] + high[2];
  const Words carry = ((low[1] & high[2]) | ((low[1] | high[2]) & ~lower)) >> 63;
  const Words turns = low[0] + high[1] + carry;
  const Words nearest = (turns + (uint64_t{1} << 61)) >> 62;
  const Words upper = turns - (nearest << 62);
  constexpr uint64_t kPart = (uint64_t{1} << 42) - 1;
  const Doubles middle = to_double(((lower >> 42) | (upper << 22)) & kPart);
  const Pair quarters = exact_sum(signed_top(upper, 20) * 0x1p-42, middle * 0x1p-84) +
                        Pair{to_double(lower & kPart) * 0x1p-126};
  quadrant = to_bits(select(is_small, 0.0, from_bits(nearest)));
  return select(is_small, Pair{abs(x)}, quarters * half_pi());
}

SAMEBITS_INLINE Pair sine_in_quadrant(Words quadrant, Pair angle) {
  const Pair t = angle * angle;
  const Pair cosine = Pair{1.0} + t * exact_sum(-0.5, t.high * cos_remainder64(t.high));
  const Pair y =
      select(has_bit(quadrant, 1), cosine, angle + angle * t * Pair{sin_remainder64(t.high)});
  return select(has_bit(quadrant, 2), -y, y);
}

SAMEBITS_INLINE Partial sin(Doubles x) {
  Words quadrant;
  const Pair angle = reduce_angle(x, quadrant);
  return {sine_in_quadrant(quadrant, angle).high * copysign(1.0, x), abs(x) < 0x1p54};
}

SAMEBITS_INLINE Partial cos(Doubles x) {
  Words quadrant;
  const Pair angle = reduce_angle(x, quadrant);
  return {sine_in_quadrant(quadrant + 1, angle).high, abs(x) < 0x1p54};
}

SAMEBITS_INLINE Partial tan(Doubles x) {
  Words quadrant;
  const Pair angle = reduce_angle(x, quadrant);
  const Pair y = sine_in_quadrant(quadrant, angle) / sine_in_quadrant(quadrant + 1, angle);
  return {y.high * copysign(1.0, x), abs(x) < 0x1p54};
}

SAMEBITS_INLINE Pair angle_of(Pair y, Pair x) {
  const Mask<double> is_steep = y.high > x.high;
  const Pair whole = select(is_steep, x, y) / select(is_steep, y, x);
  const Mask<double> is_shifted = whole.high > 0.4142;
  const Pair ratio = select(is_shifted, (whole - Pair{1.0}) / (whole + Pair{1.0}), whole);
  const Pair t = ratio * ratio;
  const Pair small = ratio + ratio * t * Pair{atan_remainder64(t.high)};
  const Pair angle = select(is_shifted, small + half_pi() * Pair{0.5}, small);
  return select(is_steep, half_pi() - angle, angle);
}

SAMEBITS_INLINE Doubles reflected_if(Mask<double> condition, Pair angle) {
  return select(condition, (half_pi() * Pair{2.0} - angle).high, angle.high);
}

SAMEBITS_INLINE Partial atan2(Doubles y, Doubles x) {
  return {copysign(reflected_if(x < 0.0, angle_of({abs(y)}, {abs(x)})), y),
          is_moderate(x) && is_moderate(y)};
}

SAMEBITS_INLINE Partial atan(Doubles x) {
  return {select(abs(x) < 0x1p-28, x, atan2(x, 1.0).value), abs(x) < 0x1p150};
}

SAMEBITS_INLINE Pair other_leg(Doubles x) {
  return positive_root_of(exact_sum(1.0, x) * exact_sum(1.0, -x));
}

SAMEBITS_INLINE Partial asin(Doubles x) {
  return {copysign(angle_of({abs(x)}, other_leg(x)).high, x), abs(x) < 1.0};
}

SAMEBITS_INLINE Partial acos(Doubles x) {
  return {reflected_if(x < 0.0, angle_of(other_leg(x), {abs(x)})), abs(x) < 1.0};
}

SAMEBITS_INLINE Partial cosh(Doubles x) {
  const Pair e = expm1_of(abs(x)) + Pair{1.0};
  return {0.5 * (e + Pair{1.0} / e).high, abs(x) < 30.0};
}

SAMEBITS_INLINE Partial sinh(Doubles x) {
  const Pair e = expm1_of(abs(x));
  const Doubles y = copysign(0.5 * (e + e / (e + Pair{1.0})).high, x);
  return {select(abs(x) < 0x1p-28, x, y), abs(x) < 30.0};
}

SAMEBITS_INLINE Doubles inverse_hyperbolic(Doubles x, double offset) {
  return log_of(Pair{x} + positive_root_of(exact_product(x, x) + Pair{offset})).high;
}

SAMEBITS_INLINE Partial asinh(Doubles x) {
  const Doubles y = copysign(inverse_hyperbolic(abs(x), 1), x);
  return {select(abs(x) > 0x1p-28, y, x), abs(x) <= 0x1p30};
}

SAMEBITS_INLINE Partial acosh(Doubles x) {
  return {inverse_hyperbolic(x, -1), x > 1.0 && x <= 0x1p30};
}

SAMEBITS_INLINE Partial atanh(Doubles x) {
  const Doubles y = 0.5 * log_of(exact_sum(1.0, x) / exact_sum(1.0, -x)).high;
  return {select(abs(x) < 0x1p-28, x, y), abs(x) < 1.0};
}

SAMEBITS_INLINE Partial hypot(Doubles x, Doubles y) {
  return {positive_root_of(exact_product(x, x) + exact_product(y, y)).high,
          is_moderate(x) && is_moderate(y)};
}

SAMEBITS_INLINE Partial logaddexp(Doubles a, Doubles b) {
  return {select(a > b, a, b) + log1p(exp(-abs(a - b))), a != b || abs(a) < kInfinity64};
}

SAMEBITS_INLINE Partial erfc(Doubles x) {
  const Doubles tail = erfc_tail(abs(x));
  const Doubles near = 1.0 - fma(x, erf_remainder64(x * x), x);
  return {select(abs(x) < 0.5, near, select(x < 0.0, 2.0 - tail, tail)), !is_nan(x)};
}

// The y for which erf(y) = x where `is_near`, and for which erfc(|y|) = tail elsewhere.
SAMEBITS_INLINE Partial inverse_error(Doubles x, Doubles tail, Mask<double> is_near) {
  constexpr double kHalfRootPi = spec::kRootPi / 2;
  const Doubles start = x * erfinv_centre_wide(-log1p(select(is_near, -x * x, 0.0)) - 2.5);
  const Doubles near = start - fma(start, erf_remainder64(start * start), start - x) *
                                   exp(start * start) * kHalfRootPi;
  const Pair goal = log_of(tail);
  const Doubles w = -(goal.high + log(2.0 - tail));
  const Doubles y =
      select(w < 5.0, erfinv_centre_wide(w - 2.5), erfinv_tail_wide(sqrt(w) - 3.5)) * (1.0 - tail);
  const Doubles ratio = scaled_erfc(y);
  const Doubles far = y + (log_of(ratio) - exact_product(y, y) - goal).high * ratio * kHalfRootPi;
  return {select(is_near, select(x == 0.0, x, near), copysign(far, x)),
          is_positive_normal(tail) && w < 22.0};
}

SAMEBITS_INLINE Partial erfinv(Doubles x) { return inverse_error(x, 1.0 - abs(x), abs(x) < 0.5); }

SAMEBITS_INLINE Partial ndtri(Doubles p) {
  const Partial y =
      inverse_error(2.0 * p - 1.0, 2.0 * select(p < 0.5, p, 1.0 - p), abs(p - 0.5) < 0.25);
  return {spec::wide::kRoot2 * y.value, y.is_done};
}

// The remainder is exact, and the quotient is at most one too large.
SAMEBITS_INLINE Partial fmod(Doubles x, Doubles y) {
  const Doubles quotient = trunc(abs(x) / abs(y));
  const Doubles rest = fma(-quotient, abs(y), abs(x));
  return {copysign(select(rest < 0.0, rest + abs(y), rest), x),
          quotient < 0x1p52 && abs(y) < kInfinity64};
}

// Rounding a sum of floats to a double first changes nothing.
SAMEBITS_INLINE Partial remainder(Doubles x, Doubles y) {
  const auto [rest, is_done] = fmod(x, y);
  const Mask<double> is_opposite = (rest < 0.0 && y > 0.0) || (rest > 0.0 && y < 0.0);
  return {select(is_opposite, rest + y, rest), is_done};
}

}  // namespace float64

namespace float32 {

using float64::acosh, float64::asinh, float64::atanh, float64::cosh, float64::erfc;
using float64::fmod, float64::hypot, float64::logaddexp, float64::ndtri, float64::remainder;
using float64::sinh;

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

}  // namespace float32
}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

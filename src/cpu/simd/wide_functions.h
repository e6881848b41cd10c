// The elementary functions of spec::wide on vectors, with the roundings of their float64 forms, for
// the loops of wide_map.cc.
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

template <class Real>
SAMEBITS_INLINE Partial floor_divide_as(Doubles x, Doubles y) {
  const auto [rest, is_done] = fmod(x, y);
  const Doubles whole = nearbyint((x - rest) / y);
  const Mask<double> is_opposite = (rest < 0.0 && y > 0.0) || (rest > 0.0 && y < 0.0);
  const Doubles quotient = select(is_opposite, whole - 1.0, whole);
  // For a larger quotient, the specification's roundings in Real may miss the whole number.
  return {select(quotient == 0.0, copysign(0.0, x * y), quotient),
          is_done && abs(whole) < (sizeof(Real) == 4 ? 0x1p20 : 0x1p48)};
}

SAMEBITS_INLINE Partial floor_divide(Doubles x, Doubles y) { return floor_divide_as<double>(x, y); }

}  // namespace float64
}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

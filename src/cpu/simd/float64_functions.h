// The steps of spec/float64_functions.h on vectors, with the same names and the same roundings.
//
// Where the specification branches, these compute the common range in every lane. They say which
// lanes that covers, and the caller gives the others to the scalar function.
#pragma once

#include "cpu/simd/loops.h"
#include "cpu/simd/words.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

#include "spec/pair.inc"

struct Partial {
  Doubles value;
  Mask<double> is_done;
};

SAMEBITS_INLINE Pair select(Mask<double> condition, Pair yes, Pair no) {
  return {select(condition, yes.high, no.high), select(condition, yes.low, no.low)};
}

SAMEBITS_INLINE Mask<double> is_positive_normal(Doubles x) {
  return x >= 0x1p-1022 && x < kInfinity64;
}

// For a whole exponent in the normal range.
SAMEBITS_INLINE Doubles power_of_two(Doubles exponent) {
  return from_bits(to_bits(exponent + (0x1p52 + 1023)) << 52);
}

SAMEBITS_INLINE Doubles scaled(Doubles x, Doubles exponent) {
  const Doubles half = trunc(exponent * 0.5);
  return x * power_of_two(half) * power_of_two(exponent - half);
}

// exp(x) = 2^exponent * (1 + rest)
SAMEBITS_INLINE Pair split_exp(Pair x, Doubles& exponent) {
  exponent = (x.high * 0x1.71547652b82fep+0 + 0x1.8p52) - 0x1.8p52;
  const Pair t = exact_sum(fma(exponent, -ln2().high, x.high), x.low - exponent * ln2().low);
  return exact_sum(t.high, t.high * t.high * exp_remainder64(t.high) + t.low * (1.0 + t.high));
}

// For any argument.
SAMEBITS_INLINE Doubles exp_of(Pair x) {
  const Mask<double> in_range = abs(x.high) < 750.0;
  Doubles exponent;
  const Pair rest = split_exp(select(in_range, x, Pair{0.0}), exponent);
  return select(in_range, scaled((Pair{1.0} + rest).high, exponent),
                select(x.high < 0.0, 0.0, x.high + kInfinity64));
}

SAMEBITS_INLINE Pair expm1_of(Doubles x) {
  Doubles exponent;
  const Pair rest = split_exp({x}, exponent);
  const Doubles unit = power_of_two(exponent);
  return exact_sum(unit, -1.0) + Pair{rest.high * unit, rest.low * unit};
}

// A positive normal x is 2^exponent times this, which is within a factor of sqrt(2) of 1.
SAMEBITS_INLINE Doubles mantissa_near_one(Doubles x, Doubles& exponent) {
  constexpr uint64_t kRootHalf = 0x3fe6a09e667f3bcd;
  const Words bits = to_bits(x) - kRootHalf;
  exponent = signed_top(bits, 52);
  return from_bits((bits & 0xfffffffffffff) + kRootHalf);
}

// Of x * (1 + lost), for a positive normal x.
SAMEBITS_INLINE Pair log_of(Doubles x, Doubles lost) {
  Doubles exponent;
  const Doubles mantissa = mantissa_near_one(x, exponent);
  const Pair s = Pair{mantissa - 1.0} / exact_sum(mantissa, 1.0);
  const Pair t = s * s;
  const Pair two_thirds{0x1.5555555555555p-1, 0x1.5555555555555p-55};
  const Pair series = Pair{2.0} + t * (two_thirds + Pair{t.high * log_remainder64(t.high)});
  return ln2() * Pair{exponent} + s * series + Pair{lost, -0.5 * lost * lost};
}

SAMEBITS_INLINE Pair log_of(Doubles x) { return log_of(x, 0.0); }
SAMEBITS_INLINE Pair log_of(Pair x) { return log_of(x.high, x.low / x.high); }

// For x from 0 to 2^60.
SAMEBITS_INLINE Doubles scaled_erfc(Doubles x) {
  const Doubles t = (exact_sum(x, -4.0) / exact_sum(x, 4.0)).high;
  return (exact_sum(1.0, scaled_erfc64(t)) / exact_sum(1.0, 2.0 * x)).high;
}

// For x that is not negative, or NaN.
SAMEBITS_INLINE Doubles erfc_tail(Doubles x) {
  const Doubles within = select(x > 28.0, 0.0, x);
  return select(x > 28.0, 0.0, scaled_erfc(within) * exp_of(-exact_product(within, within)));
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

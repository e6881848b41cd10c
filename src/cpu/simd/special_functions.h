// The special functions of spec::wide on vectors, with the roundings of their float64 forms. Where
// the specification loops, the lanes that are finished wait for the others.
#pragma once

#include "cpu/simd/wide_functions.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD::float64 {

SAMEBITS_INLINE Partial everywhere(Doubles y) { return {y, Doubles(0.0) == 0.0}; }

SAMEBITS_INLINE Partial fmax(Doubles a, Doubles b) {
  return everywhere(select(a > b || is_nan(b) || (a == b && copysign(1.0, b) < 0.0), a, b));
}
SAMEBITS_INLINE Partial fmin(Doubles a, Doubles b) { return everywhere(-fmax(-a, -b).value); }

SAMEBITS_INLINE Partial heaviside(Doubles x, Doubles at_zero) {
  return everywhere(select(x == 0.0, at_zero, select(x > 0.0, 1.0, 0.0)));
}

SAMEBITS_INLINE Partial angle(Doubles x) {
  return everywhere(select(is_nan(x), x, select(x < 0.0, spec::kPi, 0.0)));
}

SAMEBITS_INLINE Partial exponent_of(Doubles x) {
  return {select(x == 0.0, 0.0, to_double(to_bits(abs(x)) >> 52) - 1022.0),
          is_positive_normal(abs(x)) || x == 0.0};
}

SAMEBITS_INLINE Partial mantissa_of(Doubles x) {
  const auto [exponent, is_done] = exponent_of(x);
  return {scaled(x, -exponent), is_done};
}

SAMEBITS_INLINE Partial ldexp(Doubles x, Doubles exponent) {
  const Mask<double> is_whole = trunc(exponent) == exponent;
  Doubles factor = power_of_two(select(is_whole, exponent, 0.0));
  if (any(!is_whole)) factor = select(is_whole, factor, exp2(exponent).value);
  return {x * factor,
          abs(exponent) < 500.0 && (x == 0.0 || (abs(x) > 0x1p-500 && abs(x) < 0x1p500))};
}

SAMEBITS_INLINE Partial entr(Doubles x) {
  const Doubles y = -x * log(select(x <= 0.0, 1.0, x));
  return everywhere(select(x <= 0.0, select(x == 0.0, 0.0, -kInfinity64), y));
}

SAMEBITS_INLINE Partial xlog1py(Doubles x, Doubles y) {
  return everywhere(select(x == 0.0 && !is_nan(y), 0.0, x * log1p(y)));
}

SAMEBITS_INLINE Partial logaddexp2(Doubles a, Doubles b) {
  const Partial power = exp2(-abs(a - b));
  return {select(a > b, a, b) + log1p(power.value) / spec::wide::kLn2, power.is_done};
}

SAMEBITS_INLINE Partial erfcx(Doubles x) {
  Doubles y = scaled_erfc(abs(x));
  if (any(x < 0.0)) y = select(x < 0.0, 2.0 * exp_of(exact_product(x, x)) - y, y);
  return {y, x >= -27.0 && x < 0x1p60};
}

SAMEBITS_INLINE Partial log_ndtr(Doubles x) {
  const Doubles t = x / spec::wide::kRoot2;
  Doubles y = log1p(select(x < -1.0, 0.0, -erfc(t).value / 2.0));
  if (any(x < -1.0)) y = select(x < -1.0, log(scaled_erfc(abs(t)) / 2.0) - 0.5 * x * x, y);
  return {y, abs(x) < 0x1p60};
}

SAMEBITS_INLINE Partial sinc(Doubles x) {
  const Doubles whole = nearbyint(x);
  const auto [sine, is_done] = sin(spec::kPi * (x - whole));
  const Doubles y = select(trunc(whole * 0.5) == whole * 0.5, sine, -sine) / (spec::kPi * x);
  return {select(x == 0.0, 1.0, y), is_done};
}

SAMEBITS_INLINE Partial spherical_bessel_j0(Doubles x) {
  const auto [sine, is_done] = sin(x);
  return {select(x == 0.0, 1.0, sine / x), is_done};
}

SAMEBITS_INLINE Partial lgamma(Doubles x) {
  const Mask<double> is_done = x >= 0x1p-60 && x <= 0x1p60;
  Pair z{select(is_done, x, spec::wide::kAsymptoticFrom)};
  Pair product{1.0};
  while (any(z.high < spec::wide::kAsymptoticFrom)) {
    const Mask<double> is_low = z.high < spec::wide::kAsymptoticFrom;
    product = select(is_low, product * z, product);
    z = select(is_low, z + Pair{1.0}, z);
  }
  Doubles series = 0.0;
#pragma GCC unroll 9
  for (int k = spec::wide::kBernoulliNumbers - 1; k >= 0; --k) {
    series =
        series / (z.high * z.high) + spec::wide::bernoulli_number(k) / ((2 * k + 2) * (2 * k + 1));
  }
  const Pair log_root_two_pi{0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55};
  const Pair stirling = (z - Pair{0.5}) * log_of(z) - z + log_root_two_pi + Pair{series / z.high};
  return {select(x == 1.0 || x == 2.0, 0.0, (stirling - log_of(product)).high), is_done};
}

SAMEBITS_INLINE Partial digamma(Doubles x) {
  Doubles z = select(x > 0.0, x, spec::wide::kAsymptoticFrom);
  Doubles sum = 0.0;
  while (any(z < spec::wide::kAsymptoticFrom)) {
    const Mask<double> is_low = z < spec::wide::kAsymptoticFrom;
    sum = select(is_low, sum - 1.0 / z, sum);
    z = select(is_low, z + 1.0, z);
  }
  Doubles series = 0.0;
#pragma GCC unroll 9
  for (int k = spec::wide::kBernoulliNumbers - 1; k >= 0; --k) {
    series = (series + spec::wide::bernoulli_number(k) / (2 * k + 2)) / (z * z);
  }
  return {sum + (log(z) - (0.5 / z + series)), x > 0.0};
}

// The power series alone.
SAMEBITS_INLINE Partial scaled_bessel_i(Doubles x, Doubles given_order) {
  const Mask<double> is_first = given_order == 1.0;
  const Doubles order = select(is_first, 1.0, 0.0);
  const Doubles a = select(abs(x) < 30.0, abs(x), 0.0);
  Doubles term = select(is_first, a / 2.0, 1.0);
  Doubles sum = term;
  for (int step = 1; any(term > 0x1p-56 * sum); ++step) {
    const Doubles k = static_cast<double>(step);
    term = select(term > 0x1p-56 * sum, term * (a * a / (4.0 * k * (k + order))), 0.0);
    sum = sum + term;
  }
  const Doubles y = sum * exp(-a);
  return {select(is_first, copysign(y, x), y), abs(x) < 30.0};
}

SAMEBITS_INLINE Partial bessel_i(Doubles x, Doubles order) {
  const Doubles half = exp(abs(x) / 2.0);
  const auto [y, is_done] = scaled_bessel_i(x, order);
  return {y * half * half, is_done};
}

}  // namespace samebits::cpu::SAMEBITS_SIMD::float64
SAMEBITS_SIMD_END

// Bessel functions of order 0 or 1, and Airy's, in float64. Special values are PyTorch's.
//
// Each is a polynomial near 0, beside any logarithm or pole. Further out, it is a polynomial in
// 1 / x times a wave or an exponential.
#pragma once

#include "spec/special_functions.h"

namespace samebits::spec {

#include "spec/bessel_polynomials.inc"

namespace wide {

// (p + i q) exp(i (phase - pi / 4)) sqrt(2)
struct Wave {
  double real;
  double imaginary;

  static SAMEBITS_INLINE Wave of(double p, double q, Pair phase) {
    const auto [quadrant, reduced] = reduce_angle(phase.high);
    // A larger remainder belongs to a phase that the argument's own rounding has made meaningless.
    const Pair angle = reduced + Pair{abs(phase.low) < 0x1p-10 ? phase.low : 0};
    const double sine = sine_in_quadrant(quadrant, angle).high;
    const double cosine = sine_in_quadrant(quadrant + 1, angle).high;
    return {fma(p, cosine + sine, -q * (sine - cosine)),
            fma(p, sine - cosine, q * (cosine + sine))};
  }
};

// J + i Y, for a finite x from 8 on.
SAMEBITS_OUTLINED Wave hankel(double x, bool is_first_order) {
  const double t = 128 / (x * x) - 1;
  const double size = 1 / (kRootPi * sqrt(x));
  if (!is_first_order) return Wave::of(bessel0_p(t) * size, bessel0_q(t) / x * size, {x});
  const Wave wave = Wave::of(bessel1_p(t) * size, bessel1_q(t) / x * size, {x});
  return {wave.imaginary, -wave.real};
}

SAMEBITS_OUTLINED double bessel_j(double x, double order) {
  if (!is_finite(x)) return kNan;
  if (abs(x) >= 8) return hankel(abs(x), order == 1).real * (order == 1 ? copysign(1.0, x) : 1);
  if (abs(x) < 0x1p-27) return order == 1 ? x / 2 : 1;
  const double t = fma(x, x / 32, -1.0);
  return order == 1 ? x * bessel_j1_near(t) : bessel_j0_near(t);
}

SAMEBITS_OUTLINED double bessel_y(double x, double order) {
  if (!has_finite_log(x)) return x == 0 ? -kInfinity64 : kNan;
  if (x >= 8) return hankel(x, order == 1).imaginary;
  const double t = fma(x, x / 32, -1.0);
  const double singular = (log_of({x}) - ln2() * Pair{2}).high * bessel_j(x, order) * (2 / kPi);
  return order == 1 ? singular + x * bessel_y1_near(t) - 2 / kPi / x : singular + bessel_y0_near(t);
}

// I(x), for x up to 2, where twelve terms of the power series suffice.
SAMEBITS_INLINE double small_bessel_i(double x, double order) {
  double sum = 1;
  for (int k = 12; k > 0; --k) sum = fma(x * x / (4 * k * (k + order)), sum, 1.0);
  return order == 1 ? x / 2 * sum : sum;
}

// exp(x) K(x), from 2 on.
SAMEBITS_INLINE double far_bessel_k(double x, double order) {
  const double t = 4 / x - 1;
  return (order == 1 ? bessel_k1_far(t) : bessel_k0_far(t)) / sqrt(x);
}

SAMEBITS_OUTLINED double bessel_k(double x, double order) {
  if (!(x > 0)) return x == 0 ? kInfinity64 : kNan;
  if (x > 2) return far_bessel_k(x, order) * exp(-x);
  const double t = fma(x, x / 2, -1.0);
  const double singular = (log_of({x}) - ln2()).high * small_bessel_i(x, order);
  return order == 1 ? bessel_k1_near(t) / x + singular : bessel_k0_near(t) - singular;
}

SAMEBITS_OUTLINED double scaled_bessel_k(double x, double order) {
  return x > 2 ? far_bessel_k(x, order) : bessel_k(x, order) * exp(x);
}

SAMEBITS_INLINE double spherical_bessel_j0(double x) {
  if (abs(x) == kInfinity64) return 0;
  return x == 0 ? 1 : sin(x) / x;
}

SAMEBITS_OUTLINED double airy_ai(double x) {
  if (!is_finite(x) || x < -0x1p600) return kNan;
  if (x > 110) return 0;
  if (x >= -5.25 && x <= 2.1) {
    if (x < -1.5) return airy_left(x + 3.5);
    return x < 1 ? airy_centre(x) : airy_right(x - 1.5);
  }
  const Pair root = positive_root_of({abs(x)});
  const Pair z = root * Pair{abs(x)} / Pair{1.5};
  if (x > 0) return airy_decay(4 / z.high - 1) / sqrt(root.high) * exp_of(-z);
  const double t = 128 / (z.high * z.high) - 1;
  return Wave::of(airy_p(t), airy_q(t) / z.high, z).real / sqrt(2 * kPi * root.high);
}

}  // namespace wide
}  // namespace samebits::spec

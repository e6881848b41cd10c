// The gamma function's relatives, and the gradients of gamma and Dirichlet samples, in float64.
#pragma once

#include "spec/float64_functions.h"

namespace samebits::spec::wide {

// Asymptotic series start once their argument has been raised to this.
inline constexpr double kAsymptoticFrom = 15;
inline constexpr int kBernoulliNumbers = 9;
// The series and fractions below take about the square root of their shape in steps. Above this
// shape, the normal approximation is the more accurate.
inline constexpr double kHugeShape = 1e7;
inline constexpr int kMostSteps = 1 << 17;

// B(2k + 2)
SAMEBITS_INLINE double bernoulli_number(int k) {
  constexpr double kNumbers[kBernoulliNumbers] = {1.0 / 6,   -1.0 / 30,     1.0 / 42,
                                                  -1.0 / 30, 5.0 / 66,      -691.0 / 2730,
                                                  7.0 / 6,   -3617.0 / 510, 43867.0 / 798};
  return kNumbers[k];
}

SAMEBITS_OUTLINED double sin_pi(double x) {
  const double whole = nearbyint(x);
  const double y = sin(kPi * (x - whole));
  return trunc(whole * 0.5) == whole * 0.5 ? y : -y;
}

// Stirling's series. The work is in pairs, since the terms cancel near 1 and 2.
SAMEBITS_OUTLINED double positive_lgamma(double x) {
  if (x == 1 || x == 2) return 0;
  if (x > 0x1p60) return x * (log(x) - 1);
  Pair z{x};
  Pair product{1};
  for (; z.high < kAsymptoticFrom; z = z + Pair{1}) product = product * z;
  double series = 0;
  for (int k = kBernoulliNumbers - 1; k >= 0; --k) {
    series = series / (z.high * z.high) + bernoulli_number(k) / ((2 * k + 2) * (2 * k + 1));
  }
  const Pair log_root_two_pi{0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55};
  const Pair stirling = (z - Pair{0.5}) * log_of(z) - z + log_root_two_pi + Pair{series / z.high};
  return (stirling - log_of(product)).high;
}

SAMEBITS_OUTLINED double lgamma(double x) {
  if (!is_finite(x)) return abs(x);
  if (abs(x) < 0x1p-60) return -log(abs(x));
  if (x > 0) return positive_lgamma(x);
  return trunc(x) == x ? kInfinity64 : log(kPi / abs(x * sin_pi(x))) - positive_lgamma(-x);
}

SAMEBITS_OUTLINED double digamma(double x) {
  if (x == 0) return copysign(kInfinity64, -x);
  double sum = 0;
  if (x < 0) {
    if (trunc(x) == x) return kNan;
    sum = -kPi / tan(kPi * (x - nearbyint(x)));
    x = 1 - x;
  }
  while (x < kAsymptoticFrom) {
    sum -= 1 / x;
    x += 1;
  }
  double series = 0;
  for (int k = kBernoulliNumbers - 1; k >= 0; --k) {
    series = (series + bernoulli_number(k) / (2 * k + 2)) / (x * x);
  }
  return sum + (log(x) - (0.5 / x + series));
}

// Hurwitz's zeta function for s > 1 and q > 0, by the Euler-Maclaurin formula.
SAMEBITS_OUTLINED double positive_zeta(double s, double q) {
  if (q == kInfinity64) return 0;
  double sum = 0;
  while (q < kAsymptoticFrom + s) {
    const double term = pow(q, -s);
    sum += term;
    if (term <= 0x1p-60 * sum) return sum;
    q += 1;
  }
  // The tail is in units of q^(1 - s), which underflows later than its terms do.
  double tail = 1 / (s - 1) + 0.5 / q;
  double factor = s / (2 * q) / q;
  for (int k = 0; k < kBernoulliNumbers; ++k) {
    tail += bernoulli_number(k) * factor;
    factor *= (s + 2 * k + 1) / ((2 * k + 3) * q) * ((s + 2 * k + 2) / ((2 * k + 4) * q));
  }
  return sum + tail * pow(q, 1 - s);
}

SAMEBITS_OUTLINED double zeta(double s, double q) {
  if (s == 1) return kInfinity64;
  if (!(s > 1) || is_nan(q)) return kNan;
  if (q > 0) return positive_zeta(s, q);
  if (trunc(q) == q) return kInfinity64;
  if (trunc(s) != s) return kNan;
  // The terms below zero are a difference of two tails.
  const double below = positive_zeta(s, ceil(q) - q) - positive_zeta(s, 1 - q);
  return positive_zeta(s, q - floor(q)) + (trunc(s * 0.5) == s * 0.5 ? below : -below);
}

SAMEBITS_OUTLINED double polygamma(double x, double order) {
  if (order == 0) return digamma(x);
  const double y = exp(lgamma(order + 1)) * zeta(order + 1, x);
  return trunc(order * 0.5) == order * 0.5 ? -y : y;
}

// A value, and its derivative by a shape parameter.
struct Dual {
  double value;
  double slope = 0;
};

SAMEBITS_INLINE Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
SAMEBITS_INLINE Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
SAMEBITS_INLINE Dual operator*(Dual a, Dual b) {
  return {a.value * b.value, a.slope * b.value + a.value * b.slope};
}
SAMEBITS_INLINE Dual operator/(Dual a, Dual b) {
  const double quotient = a.value / b.value;
  return {quotient, (a.slope - quotient * b.slope) / b.value};
}

// 1 / (b0 + a1 / (b1 + a2 / (b2 + ...))), by Lentz's method.
class ContinuedFraction {
 public:
  SAMEBITS_INLINE explicit ContinuedFraction(Dual first) : total_(first), above_(first) {}

  // Returns whether the step still changed the value or its slope.
  SAMEBITS_OUTLINED bool extend(Dual a, Dual b) {
    below_ = Dual{1} / nonzero(b + a * below_);
    above_ = nonzero(b + a / above_);
    const Dual change = above_ * below_;
    total_ = total_ * change;
    return abs(change.value - 1) > 0x1p-51 ||
           abs(change.slope * total_.value) > 0x1p-48 * (abs(total_.slope) + abs(total_.value));
  }

  SAMEBITS_INLINE Dual value() const { return Dual{1} / total_; }

 private:
  static SAMEBITS_INLINE Dual nonzero(Dual x) { return x.value == 0 ? Dual{1e-150, x.slope} : x; }

  Dual total_;
  Dual above_;
  Dual below_{0};
};

SAMEBITS_INLINE bool is_lower_tail(double a, double x) { return x < a + 1; }

// The regularized incomplete gamma function's nearer tail, over x^a e^-x / gamma(a).
SAMEBITS_OUTLINED Dual gamma_tail_ratio(double shape, double x) {
  const Dual a{shape, 1};
  if (is_lower_tail(shape, x)) {
    Dual term = Dual{1} / a;
    Dual sum = term;
    for (int k = 1; term.value > 0x1p-60 * sum.value && k < kMostSteps; ++k) {
      term = term * Dual{x} / (a + Dual{1.0 * k});
      sum = sum + term;
    }
    return sum;
  }
  ContinuedFraction fraction(Dual{x + 1} - a);
  for (int k = 1; k < kMostSteps; ++k) {
    const Dual step{1.0 * k};
    if (!fraction.extend(step * (a - step), Dual{x + 1 + 2 * k} - a)) break;
  }
  return fraction.value();
}

SAMEBITS_OUTLINED double incomplete_gamma(double a, double x, bool lower) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == kInfinity64))) return kNan;
  if (a == 0 || x == kInfinity64) return lower ? 1 : 0;
  if (x == 0 || a == kInfinity64) return lower ? 0 : 1;
  if (a > kHugeShape) {
    // Wilson and Hilferty: the cube root is nearly normal.
    const double z = (expm1(log1p((x - a) / a) / 3) + 1 / (9 * a)) * 3 * sqrt(a / 2);
    const double tail = erfc_tail(abs(z)) / 2;
    return lower == (z < 0) ? tail : 1 - tail;
  }
  const double front = exp_of(log_of({x}) * Pair{a} - exact_sum(x, lgamma(a)));
  const double tail = front * gamma_tail_ratio(a, x).value;
  return lower == is_lower_tail(a, x) ? tail : 1 - tail;
}

SAMEBITS_INLINE double igamma(double a, double x) { return incomplete_gamma(a, x, true); }
SAMEBITS_INLINE double igammac(double a, double x) { return incomplete_gamma(a, x, false); }

// For a tiny shape, one minus the lower tail would cancel.
SAMEBITS_OUTLINED double igammac_of_any_shape(double a, double x) {
  if (!(a > 0 && a < 0x1p-26 && x > 0 && is_lower_tail(a, x))) return igammac(a, x);
  constexpr double kEuler = 0.57721566490153286;
  constexpr double kHalfZeta2 = 0.82246703342411322;
  // x^a / gamma(1 + a), less 1
  const double front = expm1(a * (log(x) + kEuler - kHalfZeta2 * a));
  double sum = 0;
  double term = 1;
  for (int k = 1; k <= 20; ++k) {
    term *= -x / k;
    sum += term / (a + k);
  }
  return -front - (1 + front) * a * sum;
}

// How a sample x of Gamma(a) moves with a, at a fixed quantile.
SAMEBITS_OUTLINED double gamma_sample_gradient(double a, double x) {
  if (!has_finite_log(a) || !has_finite_log(x)) return x == 0 ? 0 : kNan;
  if (a > kHugeShape) return x == a ? 1 : x * log1p((x - a) / a) / (x - a);
  const Dual ratio = gamma_tail_ratio(a, x);
  const double change = x * (ratio.value * (log(x) - digamma(a)) + ratio.slope);
  return is_lower_tail(a, x) ? -change : change;
}

// The regularized incomplete beta function over x^a (1 - x)^b / B(a, b), below its mean.
SAMEBITS_OUTLINED Dual beta_tail_ratio(Dual a, Dual b, double x) {
  const Dual one{1};
  ContinuedFraction fraction(one);
  for (int k = 0; k < kMostSteps; ++k) {
    const Dual m{1.0 * k};
    const Dual middle = a + m + m + one;
    const Dual odd = Dual{-x} * (a + m) * (a + b + m) / ((middle - one) * middle);
    const Dual even = Dual{x} * (m + one) * (b - m - one) / (middle * (middle + one));
    const bool changed = fraction.extend(odd, one);
    if (!fraction.extend(even, one) && !changed) break;
  }
  return fraction.value() / a;
}

// How a sample x of Beta(a, total - a) moves with a, at a fixed quantile, over 1 - x.
SAMEBITS_OUTLINED double dirichlet_sample_gradient(double x, double a, double total) {
  const double b = total - a;
  if (!(a > 0 && b >= 0 && x >= 0 && x <= 1 && is_finite(total))) return kNan;
  if (x == 0 || b == 0) return 0;
  if (a > kHugeShape && b > kHugeShape) return x / a;
  const bool lower = x < (a + 1) / (total + 2);
  const Dual ratio = lower ? beta_tail_ratio({a, 1}, {b}, x) : beta_tail_ratio({b}, {a, 1}, 1 - x);
  const double change = x * (ratio.value * (log(x) - digamma(a) + digamma(total)) + ratio.slope);
  return lower ? -change : change;
}

}  // namespace samebits::spec::wide

// Numbers held as the sum of two doubles, for the steps of a float64 function that need more bits.
// Values must be finite.
#pragma once

#include "spec/scalar.h"

namespace samebits::spec {

// `high` is the number rounded to a double.
struct Pair {
  double high;
  double low = 0;
};

SAMEBITS_INLINE Pair exact_sum(double a, double b) {
  const double sum = a + b;
  const double from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

SAMEBITS_INLINE Pair exact_product(double a, double b) { return {a * b, fma(a, b, -(a * b))}; }

SAMEBITS_INLINE Pair operator-(Pair x) { return {-x.high, -x.low}; }

SAMEBITS_INLINE Pair operator+(Pair a, Pair b) {
  const Pair sum = exact_sum(a.high, b.high);
  return exact_sum(sum.high, sum.low + (a.low + b.low));
}

SAMEBITS_INLINE Pair operator-(Pair a, Pair b) { return a + -b; }

SAMEBITS_INLINE Pair operator*(Pair a, Pair b) {
  const Pair product = exact_product(a.high, b.high);
  return exact_sum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

SAMEBITS_INLINE Pair operator/(Pair a, Pair b) {
  const double quotient = a.high / b.high;
  const double rest = fma(-quotient, b.high, a.high) + (a.low - quotient * b.low);
  return exact_sum(quotient, rest / b.high);
}

SAMEBITS_INLINE Pair root_of(Pair x) {
  const double root = sqrt(x.high);
  if (root == 0) return {0};
  return exact_sum(root, (fma(-root, root, x.high) + x.low) / (root + root));
}

SAMEBITS_INLINE Pair ln2() { return {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}; }
SAMEBITS_INLINE Pair ln10() { return {0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53}; }
SAMEBITS_INLINE Pair half_pi() { return {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54}; }

}  // namespace samebits::spec

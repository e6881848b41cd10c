// Numbers held as the sum of two doubles, for the steps of a float64 function that need more bits.
// Values must be finite. Float64 is double (through pair.h) or a vector of doubles.

// `high` is the number rounded to a double.
struct Pair {
  Float64 high;
  Float64 low = 0.0;
};

SAMEBITS_INLINE Pair exact_sum(Float64 a, Float64 b) {
  const Float64 sum = a + b;
  const Float64 from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

SAMEBITS_INLINE Pair exact_product(Float64 a, Float64 b) { return {a * b, fma(a, b, -(a * b))}; }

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
  const Float64 quotient = a.high / b.high;
  const Float64 rest = fma(-quotient, b.high, a.high) + (a.low - quotient * b.low);
  return exact_sum(quotient, rest / b.high);
}

// `x` must be positive.
SAMEBITS_INLINE Pair positive_root_of(Pair x) {
  const Float64 root = sqrt(x.high);
  return exact_sum(root, (fma(-root, root, x.high) + x.low) / (root + root));
}

SAMEBITS_INLINE Pair ln2() { return {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}; }
SAMEBITS_INLINE Pair ln10() { return {0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53}; }
SAMEBITS_INLINE Pair half_pi() { return {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54}; }

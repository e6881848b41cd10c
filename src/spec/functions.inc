// Elementary functions in float32 arithmetic, each within 2 ULP.
// V is float (through functions.h) or a vector of floats (through cpu/simd/vector.h).

template <class V, class Coefficient, class... Higher>
SAMEBITS_INLINE V horner(V t, Coefficient lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return V(lowest);
  } else if constexpr (sizeof(Coefficient) == sizeof(double)) {
    // Double has bits to spare, and unfused steps stay fast on a CPU without FMA.
    return horner(t, higher...) * t + lowest;
  } else {
    return fma(horner(t, higher...), t, V(lowest));
  }
}

#include "spec/polynomials.inc"

// ln 2 in two parts. The first has 15 bits, so its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20F;
inline constexpr float kLog2E = 0x1.715476p+0F;

// exp(x) = 2^exponent * (1 + head + tail), where head is exact.
template <class V>
struct ExpParts {
  V exponent, head, tail;
};

template <class V>
SAMEBITS_INLINE ExpParts<V> exp_parts(V x) {
  const V exponent = fma(x, V(kLog2E), V(0x1.8p23F)) - V(0x1.8p23F);
  const V head = fma(exponent, V(-kLn2High), x);
  const V low = exponent * V(-kLn2Low);
  const V t = head + low;
  return {exponent, head, fma(t * t, exp_remainder(t), low)};
}

// x * 2^exponent, in two steps so that subnormal and overflowing results round once.
template <class V>
SAMEBITS_INLINE V times_power_of_two(V x, V exponent) {
  const auto whole = to_int(exponent);
  const auto half = whole >> 1;
  return x * from_bits((half + 127) << 23) * from_bits((whole - half + 127) << 23);
}

// For x between -104 and 89.
template <class V>
SAMEBITS_INLINE V exp_in_range(V x) {
  const auto [exponent, head, tail] = exp_parts(x);
  return times_power_of_two(V(1) + (head + tail), exponent);
}

template <class V>
SAMEBITS_INLINE V exp(V x) {
  // Lanes out of range compute exp(0): arithmetic that underflows is slow on some CPUs.
  const auto in_range = x > V(-104.0F) && x < V(89.0F);
  const V y = exp_in_range(select(in_range, x, V(0)));
  return select(in_range, y, select(x < V(0), V(0), x + V(kInfinity)));
}

template <class V>
SAMEBITS_INLINE V expm1(V x) {
  const auto in_range = x > V(-18.0F) && x < V(89.0F) && x != V(0);
  const auto [exponent, head, tail] = exp_parts(select(in_range, x, V(0)));
  // The 1 to subtract, in units of 2^exponent. From 2^-30 down it no longer counts.
  const V unit = from_bits((to_int(-select(exponent > V(30), V(30), exponent)) + 127) << 23);
  const V y = times_power_of_two(((V(1) - unit) + head) + tail, exponent);
  return select(in_range, y, select(x < V(0), V(-1), select(x > V(0), V(kInfinity), x)));
}

// log(x) + correction, for finite positive x and a correction far below 1.
template <class V>
SAMEBITS_INLINE V corrected_log(V x, V correction) {
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const auto subnormal = x < V(0x1p-126F);
  const auto bits = (to_bits(x * select(subnormal, V(0x1p23F), V(1))) & 0x7fffffff) - kRootHalf;
  const V exponent = to_float(bits >> 23) - select(subnormal, V(23), V(0));
  const V t = from_bits((bits & 0x007fffff) + kRootHalf) - V(1);
  const V tail = fma(t * t, log_remainder(t), fma(exponent, V(kLn2Low), correction));
  return fma(exponent, V(kLn2High), t + tail);
}

// Chooses `y` where log(x) is finite, and the special value elsewhere.
template <class V>
SAMEBITS_INLINE V on_log_domain(V x, V y) {
  const V special = select(x == V(0), V(-kInfinity), select(x > V(0), x, V(kNan)));
  return select(x > V(0) && x < V(kInfinity), y, special);
}

template <class V>
SAMEBITS_INLINE V log(V x) {
  return on_log_domain(x, corrected_log(x, V(0)));
}

template <class V>
SAMEBITS_INLINE V log1p(V x) {
  const V sum = V(1) + x;
  const V lost = select(x < V(1), x - (sum - V(1)), V(1) - (sum - x));
  return select(sum == V(1), x, on_log_domain(sum, corrected_log(sum, lost / sum)));
}

template <class V>
SAMEBITS_INLINE V tanh(V x) {
  const V a = abs(x);
  const V t = a * a;
  const V near = fma(a * t, tanh_remainder(t), a);
  const V far = V(1) - V(2) / (exp(a + a) + V(1));
  return copysign(select(a < V(0.75F), near, far), x);
}

template <class V>
SAMEBITS_INLINE V sigmoid(V x) {
  const V e = exp(-abs(x));
  const V numerator = select(x < V(0), e, V(1));
  const V sum = V(1) + e;
  const V lost = (V(1) - sum) + e;
  const V inverse = V(1) / sum;
  const V quotient = numerator * inverse;
  return fma(fma(-quotient, lost, fma(-quotient, sum, numerator)), inverse, quotient);
}

template <class V>
SAMEBITS_INLINE V erf(V x) {
  const V a = select(abs(x) > V(4), V(4), abs(x));
  const V near = fma(a, erf_remainder(a * a), a);
  const auto is_far = a >= V(1);
  const V far = V(1) - exp_in_range(log_erfc(select(is_far, a - V(1), V(0))));
  return copysign(select(is_far, far, near), x);
}

// The standard normal deviate of one random word, by the inverse of the distribution function.
// The top bit is the sign, and the other 31 give the probability of a larger magnitude.
template <class Word>
SAMEBITS_INLINE auto standard_normal(Word word) {
  using V = decltype(to_float(word));
  const V beyond = fma(to_float(word & 0x7fffffff), V(0x1p-31F), V(0x1p-32F));
  const V w = abs(corrected_log(beyond * (V(2) - beyond), V(0)));
  const V ratio = select(w < V(5), erfinv_centre(w - V(2.5F)), erfinv_tail(sqrt(w) - V(3.5F)));
  return copysign(ratio * (V(1) - beyond) * V(0x1.6a09e6p+0F), to_float(word));
}

// A multiple of 2^-24 in [0, 1), from the top 24 bits of one random word.
template <class Word>
SAMEBITS_INLINE auto unit_uniform(Word word) {
  return to_float((word >> 8) & 0xffffff) * 0x1p-24F;
}

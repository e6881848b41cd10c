// What a Fourier transform needs before it starts: its plan, and its roots of unity.
#pragma once

#include "spec/float64_functions.h"

namespace samebits {

// A length with a larger prime factor is padded to one without (Bluestein, 1970).
inline constexpr int kLargestRadix = 31;

struct Root {
  double real;
  double imaginary;
};

enum class FourierKind : std::uint8_t {
  forward,
  inverse,
  from_real,  // forward
  to_real,    // inverse, from the first length / 2 + 1 frequencies
};

// A real line of even length is packed into half as many complex points.
struct FourierPlan {
  FourierKind kind;
  int64_t length;
  int64_t points;
  int64_t padded;      // the length of the FFTs, which is `points` unless there is a chirp
  const Root* roots;   // of order `padded`
  const Root* chirp;   // exp(-pi i k^2 / points); optional
  const Root* filter;  // the transform of the chirp's conjugate, over `padded`
  const Root* twists;  // of order `length`, if the line is packed

  SAMEBITS_INLINE bool is_packed() const { return points != length; }
};

// roots[i] = exp(-2 pi i n / period), where n is i, or i^2 for a chirp. A body for `for_each`.
struct RootsOfUnity {
  int64_t period;
  bool is_chirp;
  Root* roots;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    // The whole quarter turns are taken off in integers, so that the axes are exact.
    const int64_t quarters = 4 * (is_chirp ? i * i % period : i);
    const int64_t quadrant = (quarters + period / 2) / period;
    const spec::Pair rest = spec::Pair{static_cast<double>(quarters - quadrant * period)} /
                            spec::Pair{static_cast<double>(period)};
    const spec::Pair angle = rest * spec::half_pi();
    roots[i] = {spec::wide::sine_in_quadrant(quadrant + 1, angle).high + 0.0,
                0.0 - spec::wide::sine_in_quadrant(quadrant, angle).high};
  }
};

// The chirp's conjugate, running both ways from element 0 around a padded line. A body too.
struct WrappedChirp {
  const Root* chirp;
  int64_t points;
  int64_t padded;
  Root* out;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    const int64_t k = lesser(i, padded - i);
    out[i] = k < points ? Root{chirp[k].real, -chirp[k].imaginary} : Root{};
  }
};

// Fours, then a two, then the odd primes in ascending order.
SAMEBITS_INLINE int64_t next_radix(int64_t length) {
  if (length % 2 == 0) return length % 4 == 0 ? 4 : 2;
  int64_t radix = 3;
  while (length % radix != 0 && radix <= kLargestRadix) radix += 2;
  return radix;
}

}  // namespace samebits

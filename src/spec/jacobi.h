// One round of one-sided Jacobi rotations, from which singular values and symmetric eigenvalues
// come. A body for `for_each` over (matrix, pair of columns).
#pragma once

#include "spec/linear_algebra.h"

namespace samebits {

struct JacobiRound {
  Matrices a;           // scaled so that its largest element is near 1
  Matrices rotations;   // square, and rotated along with it
  int32_t* has_turned;  // one for each call
  int64_t round;

  // Columns meet as players do in a round-robin tournament, with a bye if their number is odd.
  SAMEBITS_INLINE int64_t rounds() const { return round_up(a.size(2), 2) - 1; }
  SAMEBITS_INLINE int64_t pairs() const { return ceil_div(a.size(2), 2); }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / pairs();
    const int64_t pair = element % pairs();
    const int64_t p = (round + pair) % rounds();
    const int64_t q = pair == 0 ? rounds() : (round + rounds() - pair) % rounds();
    if (q == a.size(2)) return;
    const double first = dot(m, p, p);
    const double second = dot(m, q, q);
    const double mixed = dot(m, p, q);
    // The floor leaves alone a column that holds only the rounding errors of the others.
    const double tolerance = 0x1p-52 * spec::sqrt(static_cast<double>(a.size(1)) * first * second);
    if (!(spec::abs(mixed) > tolerance && first > 0x1p-240 && second > 0x1p-240)) return;
    const double cotangent = (second - first) / (2 * mixed);
    const double tangent = spec::copysign(
        1 / (spec::abs(cotangent) + spec::sqrt(1 + cotangent * cotangent)), cotangent);
    const double cosine = 1 / spec::sqrt(1 + tangent * tangent);
    turn(a, m, p, q, cosine, cosine * tangent);
    turn(rotations, m, p, q, cosine, cosine * tangent);
    has_turned[element] = 1;
  }

  SAMEBITS_INLINE double dot(int64_t m, int64_t p, int64_t q) const {
    return spec::chain_dot(a.size(1), &a(m, 0, p), a.stride(1), &a(m, 0, q), a.stride(1));
  }

  static SAMEBITS_INLINE void turn(const Matrices& x, int64_t m, int64_t p, int64_t q,
                                   double cosine, double sine) {
    for (int64_t row = 0; row < x.size(1); ++row) {
      const double left = x(m, row, p);
      const double right = x(m, row, q);
      x(m, row, p) = cosine * left - sine * right;
      x(m, row, q) = sine * left + cosine * right;
    }
  }
};

}  // namespace samebits

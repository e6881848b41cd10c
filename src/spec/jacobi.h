// Rounds of Jacobi rotations, from which singular values and symmetric eigenvalues come, as bodies
// for `for_each`.
#pragma once

#include "spec/linear_algebra.h"

namespace samebits {

struct Rotation {
  double tangent;
  double cosine;
  double sine;

  // The smaller one that diagonalises a symmetric 2 x 2 matrix.
  static SAMEBITS_INLINE Rotation of(double first, double second, double mixed) {
    const double cotangent = (second - first) / (2 * mixed);
    const double size = spec::abs(cotangent);
    const double root = size > 0x1p500 ? size : spec::sqrt(1 + cotangent * cotangent);
    const double tangent = spec::copysign(1 / (size + root), cotangent);
    const double cosine = 1 / spec::sqrt(1 + tangent * tangent);
    return {tangent, cosine, cosine * tangent};
  }

  SAMEBITS_INLINE void turn(double& first, double& second) const {
    const double left = first;
    const double right = second;
    first = cosine * left - sine * right;
    second = sine * left + cosine * right;
  }

  SAMEBITS_INLINE void turn_columns(const Matrices& x, int64_t m, int64_t p, int64_t q) const {
    for (int64_t row = 0; row < x.size(1); ++row) turn(x(m, row, p), x(m, row, q));
  }
};

// Columns meet as players do in a round-robin tournament, with a bye if their number is odd.
struct Tournament {
  Matrices a;           // scaled so that no square overflows
  Matrices rotations;   // square, and rotated along with it
  int32_t* has_turned;  // one for each pair of each matrix
  int64_t round;

  SAMEBITS_INLINE int64_t rounds() const { return round_up(a.size(2), 2) - 1; }
  SAMEBITS_INLINE int64_t pairs() const { return ceil_div(a.size(2), 2); }
  SAMEBITS_INLINE int64_t first_of(int64_t pair) const { return (round + pair) % rounds(); }
  // One past the last column for a bye.
  SAMEBITS_INLINE int64_t second_of(int64_t pair) const {
    return pair == 0 ? rounds() : (round + rounds() - pair) % rounds();
  }
};

// One-sided rotations, which make columns orthogonal, over (matrix, pair). Also a fused kernel.
struct JacobiRound : Tournament {
  // From the columns' products with themselves and with each other. The floor leaves alone a column
  // that holds only the rounding errors of the others.
  SAMEBITS_INLINE bool needs_turning(double first, double second, double mixed) const {
    const double tolerance = 0x1p-52 * spec::sqrt(static_cast<double>(a.size(1)) * first * second);
    return spec::abs(mixed) > tolerance && first > 0x1p-240 && second > 0x1p-240;
  }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / pairs();
    const int64_t p = first_of(element % pairs());
    const int64_t q = second_of(element % pairs());
    if (q == a.size(2)) return;
    const auto dot = [&](int64_t i, int64_t j) {
      return spec::chain_dot(a.size(1), &a(m, 0, i), a.stride(1), &a(m, 0, j), a.stride(1));
    };
    const double first = dot(p, p);
    const double second = dot(q, q);
    const double mixed = dot(p, q);
    if (!needs_turning(first, second, mixed)) return;
    const Rotation rotation = Rotation::of(first, second, mixed);
    rotation.turn_columns(a, m, p, q);
    rotation.turn_columns(rotations, m, p, q);
    has_turned[element] = 1;
  }
};

// Two-sided rotations make a symmetric matrix diagonal, and keep the small eigenvalues of a graded
// one (Demmel and Veselić, 1992). The first half of a round, over (matrix, pair), also rotates each
// pair's own 2 x 2 block.
struct ChooseRotations : Tournament {
  Rotation* chosen;  // one for each pair of each matrix

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / pairs();
    const int64_t p = first_of(element % pairs());
    const int64_t q = second_of(element % pairs());
    chosen[element] = {0, 1, 0};
    if (q == a.size(2)) return;
    double& first = a(m, p, p);
    double& second = a(m, q, q);
    const double mixed = a(m, p, q);
    const double tolerance = 0x1p-53 * spec::sqrt(spec::abs(first)) * spec::sqrt(spec::abs(second));
    if (!(spec::abs(mixed) > tolerance)) return;
    const Rotation rotation = chosen[element] = Rotation::of(first, second, mixed);
    first -= rotation.tangent * mixed;
    second += rotation.tangent * mixed;
    a(m, p, q) = a(m, q, p) = 0;
    rotation.turn_columns(rotations, m, p, q);
    has_turned[element] = 1;
  }
};

// The second half, over (matrix, pair of rows, pair of columns). A block is copied to its mirror
// image, so that the matrix stays exactly symmetric.
struct RotateBothSides : Tournament {
  const Rotation* chosen;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t m = element / (pairs() * pairs());
    const int64_t row_pair = element / pairs() % pairs();
    const int64_t column_pair = element % pairs();
    if (row_pair <= column_pair) return;
    const int64_t rows[2] = {first_of(row_pair), second_of(row_pair)};
    // Only the first pair can have a bye, and so only these.
    const int64_t columns[2] = {first_of(column_pair), second_of(column_pair)};
    const int width = columns[1] == a.size(2) ? 1 : 2;
    for (int k = 0; k < width; ++k) {
      chosen[m * pairs() + row_pair].turn(a(m, rows[0], columns[k]), a(m, rows[1], columns[k]));
    }
    for (const int64_t row : rows) {
      if (width == 2) {
        chosen[m * pairs() + column_pair].turn(a(m, row, columns[0]), a(m, row, columns[1]));
      }
      for (int k = 0; k < width; ++k) a(m, columns[k], row) = a(m, row, columns[k]);
    }
  }
};

}  // namespace samebits

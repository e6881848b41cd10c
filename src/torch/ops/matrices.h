// Batches of matrices for linear algebra, which works in float64 and rounds its results once.
#pragma once

#include "spec/linear_algebra.h"
#include "torch/support/floating.h"

namespace samebits::bridge {

// The leading dimensions and the type that a call's matrices share.
class MatrixBatch {
 public:
  // Declines anything but matrices. With `other`, the leading dimensions are broadcast.
  explicit MatrixBatch(const Tensor& like, const Tensor& other = {});

  int64_t count() const { return c10::multiply_integers(sizes_); }

  // A new float64 tensor with one leading dimension, whose rows or columns are contiguous.
  Tensor by_rows(const Tensor& matrices) const;
  Tensor by_columns(const Tensor& matrices) const { return by_rows(matrices.mT()).mT(); }

  // Gives a result its leading dimensions and type back. Matrices are column-major, as PyTorch's.
  Tensor restored(const Tensor& result) const;

 private:
  Sizes sizes_;
  at::ScalarType type_;
};

inline const Tensor& checked_square(const Tensor& matrices) {
  decline_unless(matrices.dim() >= 2 && matrices.size(-1) == matrices.size(-2), "square matrices");
  return matrices;
}

// The rest take the float64 form.

Tensor identities(const Tensor& like, int64_t rows, int64_t columns);

// Overwrites x with the solution of a y = x.
void substitute(const Tensor& a, const Tensor& x, bool upper, bool unit_diagonal = false);

// Q R, in LAPACK's form.
struct Reflectors {
  Tensor vectors;
  Tensor tau;

  // Overwrites `a` with R and the reflectors below it.
  static Reflectors of(const Tensor& a);

  void reflect(Reflection reflection, const Tensor& x) const;
  // The first columns of Q.
  Tensor product(int64_t columns) const;
};

// P L U, in LAPACK's form.
struct PivotedFactors {
  Tensor factors;
  Tensor pivots;
  Tensor info;

  // Overwrites `a` with its factors.
  static PivotedFactors of(const Tensor& a);

  // Row i of L U is row order()[i] of the matrix.
  Tensor order() const;
  // Solves A x = b, or its transpose.
  Tensor solve(const Tensor& b, bool transposed = false) const;
};

}  // namespace samebits::bridge

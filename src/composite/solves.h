// Triangular solves and Cholesky factorisation, with most of their work in matrix multiplications.
// The results are those of spec/linear_algebra.h's Substitution. Matrices are [batch, row, column].
#pragma once

#include "spec/device.h"

namespace samebits::composite {

// Overwrites x with the solution of a y = x. It is fastest if the rows of x are contiguous.
void substitute(const Device& device, const Input<double>& a, const Output<double>& x, bool upper,
                bool unit_diagonal);

// Overwrites the upper triangle of u with its factor. `info` starts as zeros, one for each matrix,
// and gets the first order that is not positive definite.
void factor_cholesky(const Device& device, const Output<double>& u, int32_t* info);

}  // namespace samebits::composite

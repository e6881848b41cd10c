// Matrix products with only a few rows or a few columns, such as matrix-vector and dot products.
// Each element of the large factor is used so few times that it is read where it lies.
#pragma once

#include "cpu/kernels.h"
#include "spec/matmul.h"

namespace samebits::cpu {

// Returns false, and does nothing, for a product of another kind. Needs `machine.simd`.
bool try_gemv(const Machine& machine, const MatmulArgs& args);

}  // namespace samebits::cpu

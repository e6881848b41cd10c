// GEMV: matrix multiplication with at most four rows or columns, down to a dot product.
#pragma once

#include "cpu/kernels.h"
#include "spec/matmul.h"

namespace samebits::cpu {

// Returns false, and does nothing, for any other shape. Needs `machine.simd`.
template <class S>
bool try_gemv(const Machine& machine, const MatmulArgs<S>& args);

}  // namespace samebits::cpu

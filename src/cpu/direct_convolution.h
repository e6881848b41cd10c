// Convolution and its input gradient with vectors along the rows of a plane.
#pragma once

#include "cpu/kernels.h"

namespace samebits::cpu {

// Returns false, having done nothing, where the implicit GEMM would be faster. Needs
// `machine.simd`.
template <class T>
bool try_direct_convolution(const Machine& machine, const ConvolutionArgs<T>& args);

}  // namespace samebits::cpu

// The convolutions that need no GEMM. Each returns false, having done nothing, where the implicit
// GEMM would be faster, and needs `machine.simd`.
#pragma once

#include "cpu/kernels.h"

namespace samebits::cpu {

// With vectors along the rows of a plane.
template <class T>
bool try_direct_convolution(const Machine& machine, const ConvolutionArgs<T>& args);

// With vectors across the channels.
template <class T>
bool try_depthwise(const Machine& machine, const ConvolutionArgs<T>& args);

}  // namespace samebits::cpu

// Fused batch norm of channels-first tensors. Each returns false, having done nothing, for any
// other norm.
#pragma once

#include "cpu/kernels.h"
#include "spec/norm.h"

namespace samebits::cpu {

template <class T>
bool try_batch_norm(const Machine& machine, const NormArgs<T>& args);
template <class T>
bool try_batch_norm_gradients(const Machine& machine, const NormGradientArgs<T>& args);

}  // namespace samebits::cpu

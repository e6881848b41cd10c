// The kernel that stands before each of PyTorch's. It runs ours, lets an exact op pass, or reports.
#pragma once

#include <ATen/core/boxing/KernelFunction.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {

// For BackendSelect, in place of any kernel that the op has there now.
c10::KernelFunction make_guard(const c10::OperatorHandle& op, const OpPolicy& policy);

// For an autograd key: rewrites run there, and a composite op would never reach BackendSelect.
c10::KernelFunction make_composite_guard(const OpPolicy& policy);

// For a key above BackendSelect, of an op whose kernels are still to come. On each call it looks
// whether the op has become a composite.
c10::KernelFunction make_late_guard(const OpPolicy& policy, c10::DispatchKey key);

// For an op of our own.
c10::KernelFunction make_own_op(const c10::OperatorHandle& op);

// Whether the op has no kernel but one that runs above autograd.
bool is_composite(const c10::OperatorHandle& op);

// Whether PyTorch decomposes the op above autograd on the CPU, and has a kernel for it on a GPU.
bool is_fused_only_on_gpu(const c10::OperatorHandle& op);

}  // namespace samebits::bridge

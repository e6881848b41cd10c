// Runs one of our kernels on a dispatcher stack.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {

// Replaces the arguments with the results. If the kernel declines, it leaves them and says why.
std::optional<Declined> run_own_kernel(const c10::OperatorHandle& op, const OpPolicy& policy,
                                       const Binding& binding, torch::jit::Stack& stack);

}  // namespace samebits::bridge

// Runs one of our kernels on a dispatcher stack.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {

Call call_on(const Treatment& treatment, torch::jit::Stack& stack);

// Replaces the arguments with the results. Returns false, leaving them, if the kernel declines.
bool run_own_kernel(const c10::OperatorHandle& op, const Treatment& treatment,
                    const Definition& definition, torch::jit::Stack& stack);

}  // namespace samebits::bridge

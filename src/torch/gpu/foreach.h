// _foreach ops in a few launches. For a pointwise one, the plain op is asked for its map on one
// tensor, and that map runs for all that are alike, so both forms have the same bits by
// construction.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {

// Inside a GPU's DeviceScope. Returns false, leaving the stack, unless the call is of that kind.
bool run_foreach(const c10::OperatorHandle& op, const OpPolicy& policy, StockKernel stock,
                 torch::jit::Stack& stack);

}  // namespace samebits::bridge

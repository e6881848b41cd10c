// _foreach ops in a few launches. For a pointwise one, the plain op is asked for its map on one
// tensor, and that map runs for all that are alike, so both forms have the same bits by
// construction.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"

namespace samebits {
struct MapArgs;
}

namespace samebits::bridge {

// Runs a map on the current device, unless run_foreach is asking for it.
void run_map(const MapArgs& args);

// Inside a GPU's DeviceScope. Returns false, leaving the stack, unless the call is of that kind.
bool run_foreach(const c10::OperatorHandle& op, const Treatment& treatment, StockKernel stock,
                 torch::jit::Stack& stack);

}  // namespace samebits::bridge

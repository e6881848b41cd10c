// Pointwise _foreach ops in a few launches. The plain op runs on one tensor, and the map that it
// issued is repeated for all the others, so both forms have the same bits by construction.
#pragma once

#include <ATen/core/stack.h>

#include "torch/hook/treatment.h"

namespace samebits {
struct MapArgs;
}

namespace samebits::bridge {

// Runs a map on the current device, where run_foreach can see it.
void run_map(const MapArgs& args);

// Inside a GPU's DeviceScope. Returns false, leaving the stack, unless the call is of that kind.
bool run_foreach(const c10::OperatorHandle& op, const Treatment& treatment,
                 torch::jit::Stack& stack);

}  // namespace samebits::bridge

// Makes an in-place or out= op act as if its inputs were copied first.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {

// Replaces each input that overlaps a destination with a copy. An overlap that PyTorch notices is
// left for its error.
void copy_overlapping_inputs(const c10::OperatorHandle& op, const OpPolicy& policy,
                             torch::jit::Stack& stack);

}  // namespace samebits::bridge

// `x[rows]` on the CPU, which PyTorch's kernel for indexing copies one element at a time.
#pragma once

#include <ATen/core/stack.h>

namespace samebits::bridge {

// Runs the aten::index call on the stack as copies of whole rows, to the same values and strides.
// Returns false, and leaves the stack, for any other form of indexing.
bool try_index_rows(const c10::OperatorHandle& op, torch::jit::Stack& stack);

}  // namespace samebits::bridge

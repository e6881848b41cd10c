// Ops that are exact on the CPU, and on a GPU only with help.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {

// For an op that is Exact::on_cpu. Returns false, leaving the stack, if a GPU cannot match it.
bool run_with_cpu_parity(const c10::OperatorHandle& op, const OpPolicy& policy, StockKernel stock,
                         torch::jit::Stack& stack);

// On a GPU, PyTorch's `cat` and `_chunk_cat` convert as they copy, past the dispatcher. Runs such a
// call with our conversions. Returns false, leaving the stack, for any other.
bool join_after_converting(const c10::OperatorHandle& op, const OpPolicy& policy, StockKernel stock,
                           torch::jit::Stack& stack);

// PyTorch lets index_put take its indices, and a single value, from the CPU.
void bring_indices_over(const c10::OperatorHandle& op, const OpPolicy& policy,
                        torch::jit::Stack& stack);

}  // namespace samebits::bridge

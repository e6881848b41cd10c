// Runs an op that samebits cannot vouch for, and tells the verdict.
#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "samebits/samebits.h"

namespace c10 {
class OperatorHandle;
}

namespace samebits::bridge {

using StockKernel = c10::function_ref<void(torch::jit::Stack&)>;

// `finding` says what the op lowers the verdict to, unless it turns out not to be deterministic.
// Ops that it calls are not reported again.
void fall_back(const c10::OperatorHandle& op, Finding finding, StockKernel stock,
               torch::jit::Stack& stack);

}  // namespace samebits::bridge

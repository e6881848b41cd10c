// Runs an op that samebits cannot vouch for, and tells the verdict.
#pragma once

#include <ATen/core/stack.h>

#include "samebits/samebits.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {

// `finding` says what the op lowers the verdict to, unless it turns out not to be deterministic.
// Ops that it calls are not reported again. A `summary` of the same level is reported in its place.
void fall_back(const c10::OperatorHandle& op, Finding finding, StockKernel stock,
               torch::jit::Stack& stack, const std::optional<Finding>& summary = {});

}  // namespace samebits::bridge

// torch.optim's default step on the CPU, which issues up to nine ops for each parameter, as one
// pass over its memory with the same roundings.
#pragma once

#include <functional>

#include "samebits/samebits.h"
#include "spec/optimizers.h"
#include "torch/support/call.h"

namespace samebits::bridge {

struct OnePassStep {
  OptimizerSettings settings;
  // The parameters, their gradients, and then each state.
  std::vector<std::vector<Tensor>> lists;
  // Adam's: the steps taken so far, and its two corrections at a step. They are Python's to
  // compute, since its `pow` need not round as ours does.
  std::vector<Tensor> counts;
  std::function<std::pair<double, double>(double)> corrections;
};

// Returns false, having done nothing, if anything could notice that the ops were not issued.
SAMEBITS_API bool try_one_pass_step(const OnePassStep& step);

}  // namespace samebits::bridge

// The reductions that every loss offers.
#pragma once

#include <ATen/core/Reduction.h>

#include "torch/support/call.h"

namespace samebits::bridge {

inline std::int64_t reduction_of(const Call& call, int i) {
  need(call.integer(i) >= at::Reduction::None && call.integer(i) <= at::Reduction::Sum);
  return call.integer(i);
}

inline Tensor reduced(const Tensor& losses, std::int64_t reduction) {
  if (reduction == at::Reduction::None) return losses;
  return reduction == at::Reduction::Mean ? losses.mean() : losses.sum();
}

// The gradient that reaches the loss of each element of `x`.
inline Tensor share(const Tensor& gradient, const Tensor& x, std::int64_t reduction) {
  return reduction == at::Reduction::Mean ? gradient.div(x.numel()) : gradient;
}

}  // namespace samebits::bridge

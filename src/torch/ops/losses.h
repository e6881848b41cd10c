// The reductions that every loss offers.
#pragma once

#include <ATen/core/Reduction.h>

#include "torch/support/parameters.h"

namespace samebits::bridge {

using LossReduction = at::Reduction::Reduction;

template <>
struct Parameter<LossReduction> {
  static constexpr SchemaTypes kAccepts = schema::kInt;
  static LossReduction read(const Call&, const c10::IValue& value) {
    decline_unless(value.toInt() >= at::Reduction::None && value.toInt() <= at::Reduction::Sum,
                   "the reduction none, mean or sum");
    return static_cast<LossReduction>(value.toInt());
  }
};

inline Tensor reduced(const Tensor& losses, LossReduction reduction) {
  if (reduction == at::Reduction::None) return losses;
  return reduction == at::Reduction::Mean ? losses.mean() : losses.sum();
}

// The gradient that reaches the loss of each element of `x`.
inline Tensor share(const Tensor& gradient, const Tensor& x, LossReduction reduction) {
  return reduction == at::Reduction::Mean ? gradient.div(x.numel()) : gradient;
}

}  // namespace samebits::bridge

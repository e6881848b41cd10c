#include "torch/support/call.h"

#include <ATen/core/ivalue.h>

#include <span>

#include "torch/support/tensors.h"

namespace samebits::bridge {

Tensor Call::destination(int k) const {
  if (form_ == Form::functional) return {};
  const c10::IValue& value = arguments_[form_ == Form::in_place ? k : count_ - outs_ + k];
  decline_unless(value.isTensor(), "a tensor to write to");
  return value.toTensor();
}

Tensor Call::updatable_self() const {
  const Tensor& self = arguments_->toTensor();
  if (form_ != Form::in_place) return self.clone();
  decline_if_expanded(self);
  return self;
}

at::ScalarType Call::floating_type() const {
  for (const c10::IValue& value : std::span(arguments_, count_)) {
    if (value.isTensor() && value.toTensor().defined() && value.toTensor().is_floating_point()) {
      return value.toTensor().scalar_type();
    }
  }
  return at::kFloat;
}

}  // namespace samebits::bridge

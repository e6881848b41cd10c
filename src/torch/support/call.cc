#include "torch/support/call.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/core/Generator.h>
#include <ATen/core/ivalue.h>

#include <cfloat>

namespace samebits::bridge {

bool Call::is_none(int i) const {
  return arguments_[i].isNone() || (is_tensor(i) && !tensor(i).defined());
}

bool Call::is_tensor(int i) const { return arguments_[i].isTensor(); }

const Tensor& Call::tensor(int i) const {
  need(is_tensor(i));
  return arguments_[i].toTensor();
}

const Tensor& Call::floats(int i) const {
  need(!is_none(i) && tensor(i).scalar_type() == at::kFloat);
  return tensor(i);
}

Tensor Call::optional_floats(int i) const { return is_none(i) ? Tensor() : floats(i); }

at::ScalarType Call::floating_type() const {
  for (int i = 0; i < count_; ++i) {
    if (is_tensor(i) && !is_none(i) && tensor(i).is_floating_point())
      return tensor(i).scalar_type();
  }
  return at::kFloat;
}

const Tensor& Call::floating(int i) const {
  const at::ScalarType type = floating_type();
  need(!is_none(i) && tensor(i).scalar_type() == type &&
       (type == at::kFloat || type == at::kDouble));
  return tensor(i);
}

Tensor Call::optional_floating(int i) const { return is_none(i) ? Tensor() : floating(i); }

std::vector<Tensor> Call::tensors(int i) const {
  std::vector<Tensor> list;
  for (const c10::IValue& element : arguments_[i].toListRef()) {
    list.push_back(element.isNone() ? Tensor() : element.toTensor());
  }
  return list;
}

at::Scalar Call::scalar(int i) const { return arguments_[i].toScalar(); }

double Call::real(int i) const {
  const at::Scalar value = scalar(i);
  need(!value.isComplex());
  const double number = value.toDouble();
  need(!std::isfinite(number) || std::abs(number) <= FLT_MAX || floating_type() == at::kDouble);
  return number;
}

std::int64_t Call::integer(int i) const { return arguments_[i].toInt(); }
bool Call::flag(int i) const { return arguments_[i].toBool(); }
bool Call::flag(int i, int element) const { return arguments_[i].toListRef().at(element).toBool(); }
Sizes Call::integers(int i) const { return is_none(i) ? Sizes() : arguments_[i].toDimVector(); }
std::string_view Call::text(int i) const { return arguments_[i].toStringView(); }

std::optional<at::ScalarType> Call::dtype(int i) const {
  return is_none(i) ? std::nullopt : std::optional(arguments_[i].toScalarType());
}

std::optional<at::Generator> Call::generator(int i) const {
  return is_none(i) ? std::nullopt : std::optional(arguments_[i].toGenerator());
}

Tensor Call::destination(int k) const {
  if (form_ == Form::functional) return {};
  return tensor(form_ == Form::in_place ? k : size() + k);
}

Tensor Call::updatable_self() const {
  if (form_ != Form::in_place) return tensor(0).clone();
  need(at::has_internal_overlap(tensor(0)) != at::MemOverlap::Yes);
  return tensor(0);
}

}  // namespace samebits::bridge

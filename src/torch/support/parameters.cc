#include "torch/support/parameters.h"

#include <cfloat>

namespace samebits::bridge {

const Tensor& checked_real(const Call& call, const Tensor& tensor) {
  decline_unless(tensor.defined(), "a tensor in place of None");
  const at::ScalarType type = tensor.scalar_type();
  decline_type_unless(type == at::kFloat || type == at::kDouble, type);
  decline_unless(type == call.floating_type(), "tensors of one floating-point type");
  return tensor;
}

double checked_real(const Call& call, const at::Scalar& number) {
  decline_unless(!number.isComplex(), "real numbers");
  const double real = number.toDouble();
  decline_unless(
      !std::isfinite(real) || std::abs(real) <= FLT_MAX || call.floating_type() == at::kDouble,
      "numbers that float32 can hold");
  return real;
}

OptionalTensor Parameter<OptionalTensor>::read(const Call&, const c10::IValue& value) {
  return {value.isNone() ? Tensor() : value.toTensor()};
}

RealTensor Parameter<RealTensor>::read(const Call& call, const c10::IValue& value) {
  return {checked_real(call, value.toTensor())};
}

OptionalRealTensor Parameter<OptionalRealTensor>::read(const Call& call, const c10::IValue& value) {
  if (value.isNone() || !value.toTensor().defined()) return {};
  return {checked_real(call, value.toTensor())};
}

TensorOrReal Parameter<TensorOrReal>::read(const Call& call, const c10::IValue& value) {
  if (value.isTensor()) return {value.toTensor()};
  return {Tensor(), checked_real(call, value.toScalar())};
}

std::vector<Tensor> Parameter<std::vector<Tensor>>::read(const Call&, const c10::IValue& value) {
  if (value.isTensor()) return {value.toTensor()};
  std::vector<Tensor> list;
  for (const c10::IValue& element : value.toListRef()) {
    list.push_back(element.isNone() ? Tensor() : element.toTensor());
  }
  return list;
}

Sizes Parameter<Sizes>::read(const Call&, const c10::IValue& value) {
  if (value.isNone()) return {};
  return value.isList() ? value.toDimVector() : Sizes{value.toInt()};
}

at::Scalar Parameter<at::Scalar>::read(const Call&, const c10::IValue& value) {
  return value.toScalar();
}

double Parameter<double>::read(const Call& call, const c10::IValue& value) {
  return checked_real(call, value.toScalar());
}

}  // namespace samebits::bridge

#include "torch/dispatch/widening.h"

#include <ATen/core/ivalue.h>

namespace samebits::bridge {

Results run_widened(const Binding& binding, c10::ArrayRef<c10::IValue> arguments) {
  const at::ScalarType narrow = arguments[0].toTensor().scalar_type();
  const bool mixed = !binding.result_types.empty();
  const auto widen = [&](const Tensor& tensor) {
    if (!tensor.defined() || !tensor.is_floating_point()) return tensor;
    decline_unless(tensor.scalar_type() == narrow || (mixed && tensor.scalar_type() == at::kFloat),
                   "tensors of one floating-point type");
    return tensor.to(at::kFloat);
  };
  const auto tensor_at = [&](int i) {
    return i != kAbsent && arguments[i].isTensor() ? arguments[i].toTensor() : Tensor();
  };

  std::vector<c10::IValue> wide = arguments.vec();
  for (c10::IValue& argument : wide) {
    if (argument.isTensor()) argument = widen(argument.toTensor());
    if (!argument.isTensorList()) continue;
    std::vector<Tensor> tensors = argument.toTensorVector();
    std::transform(tensors.begin(), tensors.end(), tensors.begin(), widen);
    argument = tensors;
  }
  Results results = binding.run({wide.data(), static_cast<int>(wide.size()), Form::functional, 0});

  for (const int i : binding.updates) {
    if (tensor_at(i).defined()) tensor_at(i).copy_(wide[i].toTensor());
  }
  for (std::size_t k = 0; k < results.size(); ++k) {
    const Tensor like = tensor_at(mixed ? binding.result_types[k] : 0);
    if (like.defined() && results[k].defined() && results[k].is_floating_point()) {
      results[k] = results[k].to(like.scalar_type());
    }
  }
  return results;
}

}  // namespace samebits::bridge

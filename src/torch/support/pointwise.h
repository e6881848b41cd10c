// Runs a pointwise function with PyTorch's broadcasting, type promotion and output strides.
#pragma once

#include <c10/util/FunctionRef.h>

#include "spec/map.h"
#include "torch/support/parameters.h"

namespace samebits::bridge {

enum class Promotion : std::uint8_t {
  none,       // the tensors and the output share one floating-point type
  common,     // the arguments' common type, which must be floating-point
  floating,   // the same, but integers become the default type
  predicate,  // compares in the common type, and gives bool
};

// A tensor, a number that takes part in type promotion, or a constant that does not.
struct Argument {
  // NOLINTBEGIN(google-explicit-constructor): argument lists read as formulas
  Argument(Tensor tensor) : tensor(std::move(tensor)) {}
  Argument(at::Scalar number) : number(std::move(number)), promotes(true) {}
  Argument(double constant) : number(constant) {}
  // NOLINTEND(google-explicit-constructor)

  Tensor tensor;
  at::Scalar number;
  bool promotes = false;
};

template <>
struct Parameter<Argument> {
  static constexpr SchemaTypes kAccepts = schema::kTensor | schema::kNumber;
  static Argument read(const Call& call, const c10::IValue& value);
};

Tensor pointwise(Function function, Promotion promotion, c10::ArrayRef<Argument> arguments,
                 const Tensor& destination = {});

// The same with common promotion, for steps inside other kernels.
inline Tensor compute(Function function, c10::ArrayRef<Argument> arguments,
                      const Tensor& destination = {}) {
  return pointwise(function, Promotion::common, arguments, destination);
}

// Returns the maps that pointwise ops would have run during `body`, and runs none of them.
std::vector<MapArgs> withhold_maps(c10::function_ref<void()> body);

// to = from, converted and broadcast.
void convert(const Tensor& to, const Tensor& from, bool non_blocking = false);

}  // namespace samebits::bridge

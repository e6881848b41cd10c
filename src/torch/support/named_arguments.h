// The arguments on the dispatcher's stack, for code that edits them or serves many unlike ops.
// A kernel has typed parameters instead.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <span>

namespace samebits::bridge {

class NamedArguments {
 public:
  NamedArguments(const c10::OperatorHandle& op, torch::jit::Stack& stack)
      : schema_(op.schema()), values_(std::span(stack).last(schema_.arguments().size())) {}

  bool has(std::string_view name) const { return schema_.argumentIndexWithName(name).has_value(); }

  c10::IValue& operator[](std::string_view name) const {
    const std::optional<int> position = schema_.argumentIndexWithName(name);
    TORCH_CHECK(position.has_value(), "samebits: this PyTorch has changed ", schema_.name(),
                ": it has no argument `", name, "`");
    return values_[*position];
  }

  c10::IValue value_or(std::string_view name, const c10::IValue& absent) const {
    return has(name) ? (*this)[name] : absent;
  }

 private:
  const c10::FunctionSchema& schema_;
  std::span<c10::IValue> values_;
};

}  // namespace samebits::bridge

// What the registry says about one overload of one op.
#pragma once

#include "torch/support/binding.h"

namespace samebits::bridge {

struct OpPolicy {
  explicit OpPolicy(const c10::OperatorHandle& op);

  bool rewrites() const { return dense != nullptr && dense->definition.rewrites; }

  c10::ArrayRef<c10::IValue> arguments_on(const std::vector<c10::IValue>& stack) const {
    return c10::ArrayRef(stack).slice(stack.size() - arguments);
  }
  Call call_on(const std::vector<c10::IValue>& stack) const {
    return {arguments_on(stack).data(), arguments, form, outs};
  }

  Form form = Form::functional;
  int arguments = 0;
  int outs = 0;
  std::uint64_t dtype_arguments = 0;  // one bit for each, since a stack holds them as integers
  int generator_argument = -1;
  // Our definitions, each null if there is none.
  std::shared_ptr<const Binding> dense;
  std::shared_ptr<const Binding> sparse;
  std::shared_ptr<const Binding> complex;
  Exact exact = Exact::never;
  bool takes_tensors = false;
  bool is_aten = false;
  bool is_override = false;  // a kernel that PyTorch puts in place of an ATen op's, on some devices
  bool is_collective = false;
  bool leaves_memory_unwritten = false;
};

}  // namespace samebits::bridge

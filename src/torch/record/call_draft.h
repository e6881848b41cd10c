// Turns one dispatcher call into the op of a recording.
#pragma once

#include <ATen/core/stack.h>

#include "torch/record/values.h"
#include "torch/support/op_policy.h"

namespace samebits::bridge {

// Leaves out undefined tensors.
template <class CallSite>
void for_each_leaf(const c10::IValue& value, const CallSite& site) {
  if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) for_each_leaf(element, site);
  } else if (!value.isTensor() || value.toTensor().defined()) {
    site(value);
  }
}

class CallDraft : public Draft {
 public:
  // Before the op runs.
  CallDraft(const c10::OperatorHandle& handle, const OpPolicy& policy,
            const torch::jit::Stack& stack, Provenance& provenance);

  // After it has. Returns false for an op whose results would not repeat for a harmless reason.
  bool complete(const torch::jit::Stack& stack);

 private:
  bool is_scratch(const Tensor& tensor) const;

  const c10::FunctionSchema& schema_;
  std::vector<Tensor> changed_;
  std::optional<at::Generator> generator_;
  std::optional<c10::Device> gpu_;  // among the arguments
  bool fills_in_a_part_ = false;
};

}  // namespace samebits::bridge

#include "torch/dispatch/overlapping_inputs.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <span>

#include "torch/support/overlap.h"

namespace samebits::bridge {
namespace {

bool would_be_overwritten(const c10::OperatorHandle& op, const Tensor& written,
                          const Tensor& input) {
  const Overlap overlap = overlap_of(written, input);
  if (overlap == Overlap::none || overlap == Overlap::noticed) return false;
  if (op.hasTag(at::Tag::inplace_view)) return false;
  // A pointwise op reads each element just before it writes it.
  return overlap == Overlap::unnoticed ||
         !(op.hasTag(at::Tag::pointwise) || op.operator_name().name == "aten::copy_");
}

// Batch norm's schema does not say that it updates its running statistics.
bool is_updated(const c10::OperatorHandle& op, const OpPolicy& policy, int argument) {
  const c10::AliasInfo* alias = op.schema().arguments()[argument].alias_info();
  return (alias != nullptr && alias->isWrite()) ||
         (policy.dense != nullptr && std::ranges::count(policy.dense->updates, argument) > 0);
}

}  // namespace

void copy_overlapping_inputs(const c10::OperatorHandle& op, const OpPolicy& policy,
                             torch::jit::Stack& stack) {
  if (policy.form == Form::functional) return;
  const bool in_place = policy.form == Form::in_place;
  const auto arguments = std::span(stack).last(policy.arguments);
  for (const c10::IValue& written : in_place ? arguments.first(1) : arguments.last(policy.outs)) {
    if (!written.isTensor()) continue;
    for (int i = in_place ? 1 : 0; i < policy.arguments - policy.outs; ++i) {
      const auto needs_copy = [&](const c10::IValue& value) {
        return value.isTensor() && would_be_overwritten(op, written.toTensor(), value.toTensor()) &&
               !is_updated(op, policy, i);
      };
      c10::IValue& input = arguments[i];
      if (needs_copy(input)) input = input.toTensor().clone();
      if (!input.isList() || std::ranges::none_of(input.toListRef(), needs_copy)) continue;
      c10::impl::GenericList list(input.toList().elementType());
      for (const c10::IValue& element : input.toListRef()) {
        list.push_back(needs_copy(element) ? element.toTensor().clone() : element);
      }
      input = list;
    }
  }
}

}  // namespace samebits::bridge

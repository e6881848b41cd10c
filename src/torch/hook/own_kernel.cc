#include "torch/hook/own_kernel.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

// Some tensors do not hold their values: forward-mode zeros, and negated or conjugated views.
bool is_lazy(const Tensor& tensor) {
  return tensor._is_zerotensor() || tensor.is_neg() || tensor.is_conj();
}

void prepare_arguments(const Treatment& treatment, const Definition& definition,
                       torch::jit::Stack& stack) {
  c10::IValue* arguments = &stack.back() + 1 - treatment.arguments;
  for (int i = 0; i < treatment.arguments; ++i) {
    if (!arguments[i].isTensor() || !arguments[i].toTensor().defined()) continue;
    const Tensor& tensor = arguments[i].toTensor();
    need(!tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides());
    if (definition.rewrites) {
      need(has_backend(tensor) && tensor.layout() == at::kStrided && !tensor.is_nested());
    } else if (is_lazy(tensor)) {
      need(i < treatment.arguments - treatment.outs && (i > 0 || treatment.form != Form::in_place));
      arguments[i] = tensor.clone();
    }
  }
}

// Moves the results to where an in-place or out= form wants them.
void deliver(const Call& call, Results& results) {
  for (int k = 0; k < std::ssize(results); ++k) {
    const Tensor destination = call.destination(k);
    need(results[k].defined() && destination.scalar_type() == results[k].scalar_type());
    need(call.form() == Form::out || destination.sizes() == results[k].sizes());
  }
  for (int k = 0; k < std::ssize(results); ++k) {
    const Tensor destination = call.destination(k);
    if (destination.is_same(results[k])) continue;
    at::native::resize_output(destination, results[k].sizes());
    results[k] = destination.copy_(results[k]);
  }
}

}  // namespace

Call call_on(const Treatment& treatment, torch::jit::Stack& stack) {
  return {stack.data() + stack.size() - treatment.arguments, treatment.arguments, treatment.form,
          treatment.outs};
}

bool run_own_kernel(const c10::OperatorHandle& op, const Treatment& treatment,
                    const Definition& definition, torch::jit::Stack& stack) {
  constexpr c10::DispatchKeySet kAbove =
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset;
  const Call call = call_on(treatment, stack);
  if (definition.takes == Takes::float32 && call.tensor(0).scalar_type() != at::kFloat)
    return false;
  const std::vector<c10::Argument>& returns = op.schema().returns();
  Results results;
  try {
    const c10::impl::ExcludeDispatchKeyGuard below(definition.rewrites ? c10::DispatchKeySet()
                                                                       : kAbove);
    prepare_arguments(treatment, definition, stack);
    results = definition.kernel(call);
    TORCH_INTERNAL_ASSERT(results.size() == returns.size(), op.schema());
    if (call.form() != Form::functional) deliver(call, results);
  } catch (const Declined&) {
    return false;
  }
  torch::jit::drop(stack, treatment.arguments);
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (returns[k].type()->kind() == c10::TypeKind::BoolType) {
      stack.emplace_back(results[k].item<bool>());
    } else {
      stack.emplace_back(std::move(results[k]));
    }
  }
  return true;
}

}  // namespace samebits::bridge

#include "torch/dispatch/own_kernel.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

#include "torch/support/floating.h"
#include "torch/dispatch/overlapping_inputs.h"
#include "torch/dispatch/widening.h"
#include "torch/support/tensors.h"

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
    need(destination.layout() == results[k].layout());
    need(call.form() == Form::out || destination.sizes() == results[k].sizes());
  }
  for (int k = 0; k < std::ssize(results); ++k) {
    const Tensor destination = call.destination(k);
    if (destination.is_same(results[k])) continue;
    if (!destination.is_sparse()) at::native::resize_output(destination, results[k].sizes());
    results[k] = destination.copy_(results[k]);
  }
}

bool has_sparse_argument(c10::ArrayRef<c10::IValue> arguments) {
  return std::any_of(arguments.begin(), arguments.end(), [](const c10::IValue& argument) {
    return argument.isTensor() && argument.toTensor().defined() &&
           argument.toTensor().layout() != at::kStrided;
  });
}

bool takes_type(const Definition& definition, const Call& call) {
  if (!definition.kernel) return false;
  if (definition.takes == Takes::any) return true;
  const at::ScalarType type = call.tensor(0).scalar_type();
  if (definition.takes == Takes::only_16_bit) return is_16_bit(type);
  return type == at::kFloat ||
         (definition.takes == Takes::floating && (type == at::kDouble || is_16_bit(type)));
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
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, treatment.arguments);
  const bool sparse = definition.sparse_kernel && has_sparse_argument(arguments);
  if (!sparse && !takes_type(definition, call)) return false;
  const std::vector<c10::Argument>& returns = op.schema().returns();
  Results results;
  try {
    const c10::impl::ExcludeDispatchKeyGuard below(definition.rewrites ? c10::DispatchKeySet()
                                                                       : kAbove);
    prepare_arguments(treatment, definition, stack);
    if (!definition.rewrites) copy_overlapping_inputs(op, treatment, stack);
    if (sparse) {
      results = definition.sparse_kernel(call);
    } else if (definition.takes == Takes::floating && is_16_bit(call.tensor(0).scalar_type())) {
      results = run_widened(definition, arguments.slice(0, call.size()));
    } else {
      results = definition.kernel(call);
    }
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

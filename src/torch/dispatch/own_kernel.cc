#include "torch/dispatch/own_kernel.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

#include "torch/dispatch/overlapping_inputs.h"
#include "torch/dispatch/widening.h"
#include "torch/support/floating.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// Some tensors do not hold their values: forward-mode zeros, and negated or conjugated views.
bool is_lazy(const Tensor& tensor) {
  return tensor._is_zerotensor() || tensor.is_neg() || tensor.is_conj();
}

void prepare_arguments(const OpPolicy& policy, const Definition& definition,
                       torch::jit::Stack& stack) {
  c10::IValue* arguments = &stack.back() + 1 - policy.arguments;
  for (int i = 0; i < policy.arguments; ++i) {
    if (!arguments[i].isTensor() || !arguments[i].toTensor().defined()) continue;
    const Tensor& tensor = arguments[i].toTensor();
    decline_unless(!tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides(), "concrete sizes");
    if (definition.rewrites) {
      decline_unless(has_backend(tensor) && tensor.layout() == at::kStrided && !tensor.is_nested(),
                     "dense tensors on a device that samebits serves");
    } else if (is_lazy(tensor)) {
      decline_unless(i < policy.arguments - policy.outs && (i > 0 || policy.form != Form::in_place),
                     "a destination that is not a negated or conjugated view");
      arguments[i] = tensor.clone();
    }
  }
}

// Moves the results to where an in-place or out= form wants them.
void deliver(const Call& call, Results& results) {
  for (int k = 0; k < std::ssize(results); ++k) {
    const Tensor destination = call.destination(k);
    decline_unless(results[k].defined() && destination.scalar_type() == results[k].scalar_type(),
                   "a destination of the result's type");
    decline_unless(destination.layout() == results[k].layout(),
                   "a destination of the result's layout");
    decline_unless(call.form() == Form::out || destination.sizes() == results[k].sizes(),
                   "a destination of the result's shape");
  }
  for (int k = 0; k < std::ssize(results); ++k) {
    const Tensor destination = call.destination(k);
    if (destination.is_same(results[k])) continue;
    if (!destination.is_sparse()) at::native::resize_output(destination, results[k].sizes());
    results[k] = destination.copy_(results[k]);
  }
}

bool supports(DtypeSupport dtypes, at::ScalarType type) {
  return is_16_bit(type) ||
         (dtypes == DtypeSupport::floating && (type == at::kFloat || type == at::kDouble));
}

}  // namespace

std::optional<Declined> run_own_kernel(const c10::OperatorHandle& op, const OpPolicy& policy,
                                       const Binding& binding, torch::jit::Stack& stack) {
  constexpr c10::DispatchKeySet kAbove =
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset;
  const Definition& definition = binding.definition;
  const Call call = policy.call_on(stack);
  const c10::ArrayRef<c10::IValue> arguments = policy.arguments_on(stack);
  if (std::optional<Declined> objection = binding.objection(arguments)) return objection;
  bool widens = false;
  if (definition.dtypes != DtypeSupport::any && arguments.front().isTensor()) {
    // Every float32 `linear` ends here, so this must not cost an exception.
    const at::ScalarType type = arguments.front().toTensor().scalar_type();
    if (!supports(definition.dtypes, type)) return Declined{type_name(type)};
    widens = definition.dtypes == DtypeSupport::floating && is_16_bit(type);
  }
  const std::vector<c10::Argument>& returns = op.schema().returns();
  const bool gives_list =
      returns.size() == 1 && returns[0].type()->kind() == c10::TypeKind::ListType;
  Results results;
  try {
    const c10::impl::ExcludeDispatchKeyGuard below(definition.rewrites ? c10::DispatchKeySet()
                                                                       : kAbove);
    prepare_arguments(policy, definition, stack);
    if (!definition.rewrites) copy_overlapping_inputs(op, policy, stack);
    results = widens ? run_widened(binding, arguments.slice(0, policy.arguments - policy.outs))
                     : binding.run(call);
    TORCH_INTERNAL_ASSERT(gives_list || results.size() == returns.size(), op.schema());
    if (call.form() != Form::functional) deliver(call, results);
  } catch (Declined& declined) {
    return std::move(declined);
  }
  torch::jit::drop(stack, policy.arguments);
  if (gives_list) {
    stack.emplace_back(c10::List<Tensor>(results));
    return std::nullopt;
  }
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (returns[k].type()->kind() == c10::TypeKind::BoolType) {
      stack.emplace_back(results[k].item<bool>());
    } else {
      stack.emplace_back(std::move(results[k]));
    }
  }
  return std::nullopt;
}

}  // namespace samebits::bridge

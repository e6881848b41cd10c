#include "torch/ops/fused.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace samebits::bridge {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

variable_list call_op(const char* name, torch::jit::Stack stack) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  variable_list results;
  for (const c10::IValue& result : stack) results.push_back(result.toTensor());
  return results;
}

std::optional<Tensor> optional(const Tensor& tensor) {
  return tensor.defined() ? std::optional<Tensor>(tensor) : std::nullopt;
}

bool wants_gradient(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

// A gradient that must itself be differentiable comes from running `unfused` again. Aliases keep
// the inputs apart when one tensor is passed twice.
template <class Unfused>
variable_list differentiate(variable_list inputs, const variable_list& d_outputs, Unfused unfused) {
  variable_list wanted;
  for (Tensor& input : inputs) {
    if (wants_gradient(input)) wanted.push_back(input = input.alias());
  }
  const Results outputs = unfused(inputs);
  variable_list used;
  variable_list d_used;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!wants_gradient(outputs[i])) continue;
    used.push_back(outputs[i]);
    d_used.push_back(d_outputs[i]);
  }
  const variable_list found = torch::autograd::grad(used, wanted, d_used, true, true, true);
  auto next = found.begin();
  for (Tensor& input : inputs) input = wants_gradient(input) ? *next++ : Tensor();
  return inputs;
}

// Numerics 2 has ops of its own, with one more argument.
variable_list call_attention(const std::string& pass, torch::jit::Stack stack,
                             std::optional<double> exclusion_limit) {
  if (!exclusion_limit.has_value()) return call_op(("samebits::" + pass).c_str(), std::move(stack));
  stack.emplace_back(*exclusion_limit);
  return call_op(("samebits::invariant_" + pass).c_str(), std::move(stack));
}

struct Attention : torch::autograd::Function<Attention> {
  static Tensor forward(AutogradContext* context, const Tensor& q, const Tensor& k, const Tensor& v,
                        const std::optional<Tensor>& bias, const AttentionOptions& options) {
    const auto& [causal, scale, dropout, key, stored_key, limit] = options;
    const variable_list results = call_attention(
        "attention", {q, k, v, bias, causal, scale, dropout, key, optional(stored_key)}, limit);
    context->save_for_backward({q, k, v, bias.value_or(Tensor()), results[0], results[1]});
    context->saved_data["options"] = std::tuple(causal, scale, dropout, key, stored_key);
    context->saved_data["limit"] = limit;
    return results[0];
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_outputs) {
    const variable_list saved = context->get_saved_variables();
    const auto [causal, scale, dropout, key, stored_key] =
        context->saved_data["options"].to<std::tuple<bool, double, double, int64_t, Tensor>>();
    const auto limit = context->saved_data["limit"].toOptional<double>();
    const AttentionOptions options{causal, scale, dropout, key, stored_key, limit};
    variable_list gradients;
    if (at::GradMode::is_enabled() || !can_fuse(d_outputs, saved[0].scalar_type())) {
      const at::AutoGradMode record(true);
      const Tensor factors = attention_dropout_factors(saved[0], saved[1], options);
      gradients = differentiate({saved.begin(), saved.begin() + 4}, d_outputs, [&](const auto& x) {
        return Results{unfused_attention(x[0], x[1], x[2], x[3], options, factors)};
      });
    } else {
      gradients = call_attention(
          "attention_backward",
          {saved[0], saved[1], saved[2], optional(saved[3]), causal, scale, dropout, key, saved[4],
           saved[5], d_outputs[0], wants_gradient(saved[3]), optional(stored_key)},
          limit);
    }
    gradients.resize(5);
    return gradients;
  }
};

struct Recurrence : torch::autograd::Function<Recurrence> {
  static variable_list forward(AutogradContext* context, const Tensor& input_gates, const Tensor& h,
                               const std::optional<Tensor>& c, const Tensor& weight,
                               const std::optional<Tensor>& bias, const RecurrentInputs& inputs,
                               bool training) {
    variable_list results = call_op("samebits::recur", {weight, inputs.batch_sizes, inputs.reverse,
                                                        h, c, input_gates, bias, training});
    context->save_for_backward({input_gates, h, inputs.c, weight, inputs.bias, results[3]});
    context->saved_data["batch_sizes"] = inputs.batch_sizes;
    context->saved_data["reverse"] = inputs.reverse;
    results.resize(c.has_value() ? 3 : 2);
    return results;
  }

  static variable_list backward(AutogradContext* context, variable_list d_outputs) {
    const variable_list saved = context->get_saved_variables();
    const std::vector<int64_t> batch_sizes = context->saved_data["batch_sizes"].toIntVector();
    const bool reverse = context->saved_data["reverse"].toBool();
    d_outputs.resize(3);
    variable_list gradients;
    if (at::GradMode::is_enabled() || !can_fuse(d_outputs)) {
      const at::AutoGradMode record(true);
      gradients = differentiate({saved.begin(), saved.begin() + 5}, d_outputs, [&](const auto& x) {
        return unfused_recurrence({x[0], x[1], x[2], x[3], x[4], batch_sizes, reverse});
      });
    } else {
      gradients =
          call_op("samebits::recur_backward", {saved[3], batch_sizes, reverse, d_outputs[1],
                                               optional(d_outputs[2]), d_outputs[0], saved[5]});
      if (!saved[4].defined()) gradients[4].reset();
    }
    gradients.resize(7);
    return gradients;
  }
};

}  // namespace

bool can_fuse(at::ArrayRef<Tensor> tensors, at::ScalarType type) {
  constexpr c10::DispatchKeySet kWrappers{
      c10::DispatchKey::Python, c10::DispatchKey::Batched, c10::DispatchKey::FuncTorchBatched,
      c10::DispatchKey::FuncTorchGradWrapper, c10::DispatchKey::Functionalize};
  const c10::DispatchKeySet active = c10::impl::tls_local_dispatch_key_set().included_;
  return !active.has(c10::DispatchKey::FuncTorchDynamicLayerFrontMode) &&
         std::none_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
           return tensor.defined() &&
                  (tensor.scalar_type() != type || tensor.key_set().has_any(kWrappers) ||
                   tensor._fw_grad(0).defined());
         });
}

Tensor fused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                       const AttentionOptions& options) {
  return Attention::apply(q, k, v, optional(bias), options);
}

Results fused_recurrence(const RecurrentInputs& inputs) {
  const Tensor all[] = {inputs.input_gates, inputs.h, inputs.c, inputs.weight, inputs.bias};
  const bool training =
      at::GradMode::is_enabled() && std::any_of(std::begin(all), std::end(all), wants_gradient);
  const variable_list outputs =
      Recurrence::apply(inputs.input_gates, inputs.h, optional(inputs.c), inputs.weight,
                        optional(inputs.bias), inputs, training);
  Results results(outputs.begin(), outputs.end());
  results.resize(3);
  return results;
}

}  // namespace samebits::bridge

#include "torch/dispatch/gradient_rules.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/version.h>

#include <map>

#include "torch/dispatch/registration.h"
#include "torch/session/verdict.h"
#include "torch/support/named_arguments.h"
#include "torch/support/tensors.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

using torch::autograd::variable_list;
using Stock = c10::function_ref<void()>;
using Rule = void (*)(const c10::OperatorHandle&, torch::jit::Stack&, Stock);

variable_list listed(const c10::IValue& value) {
  return value.isTensor() ? variable_list{value.toTensor()} : value.toTensorVector();
}

// The CPU fills zeros through the mask, where a GPU multiplies by it and so gets -0 and NaN.
Tensor share_among(const Tensor& winners, const Tensor& gradient) {
  const Tensor share = gradient.div(winners.sum());
  // `masked_fill_` waits for the device, but only it has the CPU's second derivative.
  if (!at::GradMode::is_enabled()) return share.where(winners, 0);
  return gradient.new_zeros(winners.sizes()).masked_fill_(winners, share);
}

// For the largest, smallest or middle element of a whole tensor, whose equals share its gradient.
// For a tensor subclass the CPU takes the GPU's formula.
void share_as_the_cpu_does(const c10::OperatorHandle& /*op*/, torch::jit::Stack& stack,
                           Stock stock) {
  const variable_list inputs = listed(stack.back());
  stock();
  const variable_list results = listed(stack.back());
  variable_list masks(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (results[i].grad_fn() == nullptr || at::isTensorSubclassLike(inputs[i])) continue;
    const Tensor x = inputs[i].detach();
    const Tensor value = results[i].detach();
    masks[i] = x.isnan().where(value.isnan(), x.eq(value));
  }
  const auto masked = std::find_if(masks.begin(), masks.end(), std::mem_fn(&Tensor::defined));
  if (masked == masks.end()) return;
  const auto replace = [masks](variable_list d_inputs, const variable_list& d_results) {
    for (std::size_t i = 0; i < masks.size(); ++i) {
      if (masks[i].defined() && d_inputs[i].defined() && !at::isTensorSubclassLike(d_results[i])) {
        d_inputs[i] = share_among(masks[i], d_results[i]);
      }
    }
    return d_inputs;
  };
  results[masked - masks.begin()].grad_fn()->add_post_hook(
      std::make_unique<torch::autograd::utils::LambdaPostHook>(replace));
}

// The gradient of a float32 `renorm` asks for its norm and its sum in the device's accumulator
// type.
void accumulate_as_the_cpu_does(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                                Stock stock) {
  const auto node = torch::autograd::get_current_node();
  if (node != nullptr && node->name() == "RenormBackward0") {
    const NamedArguments arguments(op, stack);
    c10::IValue& type = arguments["dtype"];
    const bool is_float32 = arguments["self"].toTensor().scalar_type() == at::kFloat;
    if (is_float32 && !type.isNone()) type = at::kDouble;
  }
  stock();
}

// The CPU chooses among equal elements by a selection that no op shows, so only the CPU can say
// which of them takes the gradient.
void select_on_the_cpu(const c10::OperatorHandle& op, torch::jit::Stack& stack, Stock stock) {
  const NamedArguments arguments(op, stack);
  const Tensor x = arguments["self"].toTensor();
  if (!at::GradMode::is_enabled() || !x.requires_grad() || at::isTensorSubclassLike(x)) {
    return stock();
  }
  arguments["self"] = x.cpu();
  c10::IValue& ranks = arguments["q"];
  if (ranks.isTensor()) ranks = ranks.toTensor().cpu();
  op.callBoxed(stack);
  stack.back() = stack.back().toTensor().to(x.device());
}

// PyTorch's compiler evaluates an expression's operands from the right on x86-64, and from the left
// on AArch64. Autograd then sums a tensor's gradients in another order.
#ifdef __x86_64__
constexpr bool kOperandsAreReordered = false;
#else
constexpr bool kOperandsAreReordered = true;
#endif

// It matters where one tensor is `kUses` of the arguments that need a gradient.
template <int kUses>
void report_operand_order(const c10::OperatorHandle& op, torch::jit::Stack& stack, Stock stock) {
  std::map<const void*, int> uses;
  bool matters = false;
  for (const c10::IValue& argument : torch::jit::last(stack, op.schema().arguments().size())) {
    if (!argument.isTensor() && !argument.isTensorList()) continue;
    for (const Tensor& x : listed(argument)) {
      matters |= x.requires_grad() && ++uses[x.unsafeGetTensorImpl()] >= kUses;
    }
  }
  if (matters && at::GradMode::is_enabled()) {
    const Finding finding{Level::machine, op.operator_name().name,
                          "sums its gradients in another order than on x86-64"};
    if (verdict().refuses(finding.level)) refuse(finding);
    verdict().lower(finding);
  }
  stock();
}

class GradientRule final : public c10::OperatorKernel {
 public:
  GradientRule(const c10::OperatorHandle& op, c10::DispatchKey key, Rule rule)
      : stock_(op.getComputedKernelForDispatchKey(key)), rule_(rule) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    const auto stock = [&] { stock_.callBoxed(op, keys, stack); };
    if (thread_mode() != ThreadMode::normal || guards_are_passive()) return stock();
    rule_(op, *stack, stock);
  }

 private:
  c10::SafeKernelFunction stock_;
  Rule rule_;
};

// Never destroyed: ops may run while the process exits.
std::vector<c10::RegistrationHandleRAII>& gradient_registrations() {
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  return *registrations;
}

void add_rule(const char* name, const char* overload, Rule rule,
              c10::DispatchKey key = c10::DispatchKey::AutogradCUDA) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const c10::OperatorHandle op = dispatcher.findSchemaOrThrow(name, overload);
  auto kernel =
      c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<GradientRule>(op, key, rule));
  gradient_registrations().push_back(dispatcher.registerImpl(
      op.operator_name(), key, std::move(kernel), std::nullopt, nullptr, "samebits"));
}

void add_operand_order_rules() {
  const auto add = [](const char* name, std::initializer_list<const char*> overloads, Rule rule) {
    for (const char* overload : overloads) {
      add_rule(name, overload, rule, c10::DispatchKey::AutogradCPU);
      add_rule(name, overload, rule, c10::DispatchKey::AutogradCUDA);
    }
  };
  add("aten::diff", {""}, report_operand_order<1>);
  add("aten::trapezoid", {"dx"}, report_operand_order<1>);
  add("aten::trapz", {"dx"}, report_operand_order<1>);
  add("aten::gradient",
      {"scalarint", "scalararray", "array", "scalarrayint", "scalarrayarray", "tensorarrayint",
       "tensorarray"},
      report_operand_order<1>);
  add("aten::cosine_similarity", {""}, report_operand_order<2>);
  add("aten::float_power", {"Tensor_Tensor"}, report_operand_order<2>);
  add("aten::linalg_multi_dot", {""}, report_operand_order<2>);
}

}  // namespace

void install_gradient_rules() {
  if (kOperandsAreReordered) add_operand_order_rules();
  for (const char* name :
       {"aten::max", "aten::min", "aten::median", "aten::nanmedian", "aten::_foreach_max"}) {
    add_rule(name, "", share_as_the_cpu_does);
  }
  add_rule("aten::linalg_vector_norm", "", accumulate_as_the_cpu_does);
  add_rule("aten::sum", "dim_IntList", accumulate_as_the_cpu_does);
  // Until then, the CPU sorted too.
  if (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR <= 211) return;
  for (const char* name : {"aten::quantile", "aten::nanquantile"}) {
    for (const char* overload : {"", "scalar"}) add_rule(name, overload, select_on_the_cpu);
  }
}

void remove_gradient_rules() { gradient_registrations().clear(); }

}  // namespace samebits::bridge

#include "torch/hook/guard.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "cpu/ieee_scope.h"
#include "torch/hook/fallback.h"
#include "torch/hook/fresh_memory.h"
#include "torch/hook/own_kernel.h"
#include "torch/hook/registry.h"
#include "torch/random_stream.h"
#include "torch/thread_mode.h"
#include "torch/verdict.h"
#include "torch/watch/watcher.h"

namespace samebits::bridge {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::OperatorHandle;
using torch::jit::Stack;

constexpr DispatchKeySet kBelowGuard{DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect};

bool is_inexact(at::ScalarType type) { return !at::isIntegralType(type, true); }

bool holds_inexact_number(const c10::IValue& value) {
  if (value.isTensor()) {
    return value.toTensor().defined() && is_inexact(value.toTensor().scalar_type());
  }
  if (!value.isList()) return value.isDouble() || value.isComplexDouble() || value.isSymFloat();
  const auto elements = value.toListRef();
  return std::any_of(elements.begin(), elements.end(), holds_inexact_number);
}

// One call, as the guard sees it.
class Visit {
 public:
  Visit(const OperatorHandle& op, const Treatment& treatment, DispatchKeySet keys, Stack& stack)
      : op_(op),
        treatment_(treatment),
        stack_(stack),
        backend_((keys & kBelowGuard).highestPriorityTypeId()) {
    if (backend_ != DispatchKey::Undefined) return;
    // A factory has no tensor to tell its device.
    backend_ = DispatchKey::CPU;
    for (const c10::IValue& argument : arguments()) {
      if (argument.isDevice()) backend_ = c10::computeDispatchKey({}, {}, argument.toDevice());
    }
  }

  bool is_dense_cpu() const { return backend_ == DispatchKey::CPU; }

  bool is_sparse() const {
    return backend_ == DispatchKey::SparseCPU || backend_ == DispatchKey::SparseCsrCPU;
  }

  bool is_exact() const {
    if (c10::toBackendComponent(backend_) == c10::BackendComponent::MetaBit) return true;
    const Definition* definition = treatment_.definition;
    if (definition != nullptr && definition->is_exact != nullptr) {
      return definition->is_exact(call_on(treatment_, stack_));
    }
    switch (treatment_.exact) {
      case Exact::always: return true;
      case Exact::on_cpu: return is_dense_cpu();
      case Exact::for_integers: return is_dense_cpu() && has_only_integers();
      case Exact::if_composed: return definition == nullptr && is_composed();
      default: return false;
    }
  }

  // Whether PyTorch would run a kernel that it lists as only calling other ops.
  bool is_composed() const {
    return is_dense_cpu() && !op_.hasKernelForDispatchKey(DispatchKey::CPU);
  }

  Finding finding() const {
    const std::string& name = op_.operator_name().name;
    if (treatment_.is_collective) {
      return {Level::unverified, name, "is a collective whose order of addition is not fixed"};
    }
    if (!treatment_.is_aten) return {Level::unverified, name, "is not one of PyTorch's core ops"};
    std::string reason = "has no samebits kernel";
    if (!is_dense_cpu()) {
      reason += std::string(" for ") + c10::toString(backend_) + " tensors";
    } else if (treatment_.definition != nullptr) {
      reason += " for " + unusual_argument();
    }
    return {Level::machine, name, reason};
  }

 private:
  c10::ArrayRef<c10::IValue> arguments() const {
    return torch::jit::last(stack_, treatment_.arguments);
  }

  bool has_only_integers() const {
    std::uint64_t is_dtype = treatment_.dtype_arguments;
    for (const c10::IValue& argument : arguments()) {
      if (holds_inexact_number(argument)) return false;
      if ((is_dtype & 1) != 0 && argument.isInt() && is_inexact(argument.toScalarType()))
        return false;
      is_dtype >>= 1;
    }
    return true;
  }

  std::string unusual_argument() const {
    for (const c10::IValue& argument : arguments()) {
      if (!argument.isTensor() || !holds_inexact_number(argument)) continue;
      const Tensor& tensor = argument.toTensor();
      if (tensor.scalar_type() != at::kFloat &&
          !tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
        return std::string(c10::getDtypeNames(tensor.scalar_type()).first);
      }
    }
    return "these arguments";
  }

  const OperatorHandle& op_;
  const Treatment& treatment_;
  Stack& stack_;
  DispatchKey backend_;
};

void run_unvouched(const OperatorHandle& op, const Visit& visit, StockKernel stock, Stack& stack) {
  if (thread_mode() != ThreadMode::disabled) return fall_back(op, visit.finding(), stock, stack);
  stock(stack);
  verdict().lower({Level::unverified, "samebits.disabled", "let PyTorch's own kernels compute"});
}

void watched(const OperatorHandle& op, const Treatment& treatment, Stack& stack,
             c10::function_ref<void()> run) {
  Watcher* watcher = Watcher::current();
  if (watcher == nullptr) return run();
  watcher->observe(op, treatment, stack, run);
}

class OpScope {
 public:
  OpScope() { ++depth_; }
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope() { --depth_; }

  bool is_outermost() const { return depth_ == 1; }

 private:
  static inline thread_local int depth_ = 0;
};

class Guard final : public c10::OperatorKernel {
 public:
  Guard(const OperatorHandle& op, const Treatment& treatment)
      : treatment_(treatment),
        is_plain_composite_(treatment.exact == Exact::if_composed ||
                            (treatment.is_aten && !computes_directly(op.operator_name().name) &&
                             op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd))) {
    if (op.hasKernelForDispatchKey(DispatchKey::BackendSelect)) {
      replaced_.emplace(op.getComputedKernelForDispatchKey(DispatchKey::BackendSelect));
    }
  }

  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    guard_new_ops();
    const auto stock = [&](Stack& arguments) {
      if (replaced_.has_value()) return replaced_->callBoxed(op, keys, &arguments);
      op.redispatchBoxed(keys & kBelowGuard, &arguments);
    };
    if (thread_mode() == ThreadMode::unobserved) return stock(*stack);
    // A rewrite's own ops are watched, as they are when it runs above autograd.
    if (treatment_.rewrites() && !guards_are_passive()) return guard(op, keys, stack, stock);
    watched(op, treatment_, *stack,
            [&] { return guards_are_passive() ? stock(*stack) : guard(op, keys, stack, stock); });
  }

 private:
  void guard(const OperatorHandle& op, DispatchKeySet keys, Stack* stack, StockKernel stock) const {
    const OpScope op_scope;
    if (treatment_.leaves_memory_unwritten) {
      // PyTorch's kernels, and ours, fill what they allocate.
      return op_scope.is_outermost() ? allocate_zeroed(stock, *stack) : stock(*stack);
    }
    // Even an exact op may convert a number that it is given.
    const cpu::IeeeScope scope;
    const Visit visit(op, treatment_, keys, *stack);
    if (treatment_.generator_argument >= 0 && visit.is_dense_cpu()) use_callers_stream(*stack);
    if (visit.is_exact()) return stock(*stack);
    const bool ours = thread_mode() == ThreadMode::normal && treatment_.definition != nullptr;
    if (ours && run_definition(op, visit, stock, *stack)) return;
    if (is_plain_composite_ && visit.is_composed()) return stock(*stack);
    run_unvouched(op, visit, stock, *stack);
  }

  bool run_definition(const OperatorHandle& op, const Visit& visit, StockKernel stock,
                      Stack& stack) const {
    const Definition& definition = *treatment_.definition;
    if (!visit.is_dense_cpu() && !(definition.takes_sparse && visit.is_sparse())) return false;
    return definition.on_stack ? definition.on_stack(op, stack, stock)
                               : run_own_kernel(op, treatment_, definition, stack);
  }

  void use_callers_stream(Stack& stack) const {
    c10::IValue& generator =
        torch::jit::peek(stack, treatment_.generator_argument, treatment_.arguments);
    if (!generator.isNone() && !is_default(generator.toGenerator())) return;
    if (auto callers = callers_generator()) generator = std::move(*callers);
  }

  void allocate_zeroed(StockKernel stock, Stack& stack) const {
    const std::size_t written = stored_bytes(call_on(treatment_, stack).destination());
    stock(stack);
    zero_storage_from(stack.back().toTensor(), written);
  }

  Treatment treatment_;
  bool is_plain_composite_;
  std::optional<c10::SafeKernelFunction> replaced_;
};

class CompositeGuard final : public c10::OperatorKernel {
 public:
  explicit CompositeGuard(const Treatment& treatment) : treatment_(treatment) {}

  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    const auto stock = [&](Stack& arguments) {
      const bool has_formula = op.hasKernelForDispatchKey(DispatchKey::Autograd);
      op.callBoxedForDispatchKey(
          has_formula ? DispatchKey::Autograd : DispatchKey::CompositeImplicitAutograd, arguments);
    };
    if (thread_mode() == ThreadMode::unobserved || guards_are_passive()) return stock(*stack);
    if (!treatment_.rewrites()) {
      return run_unvouched(op, Visit(op, treatment_, keys, *stack), stock, *stack);
    }
    const cpu::IeeeScope scope;
    const bool ours = thread_mode() == ThreadMode::normal;
    // The ops that PyTorch's version calls have guards of their own.
    if (!ours || !run_own_kernel(op, treatment_, *treatment_.definition, *stack)) stock(*stack);
  }

 private:
  Treatment treatment_;
};

class OwnOp final : public c10::OperatorKernel {
 public:
  OwnOp(const OperatorHandle& op, const Kernel& kernel)
      : treatment_(op), definition_{kernel, Takes::any} {}

  void operator()(const OperatorHandle& op, DispatchKeySet /*keys*/, Stack* stack) {
    watched(op, treatment_, *stack, [&] {
      const OpScope op_scope;
      const cpu::IeeeScope scope;
      TORCH_CHECK(run_own_kernel(op, treatment_, definition_, *stack), op.operator_name().name,
                  ": the arguments' sizes or types do not fit together");
    });
  }

 private:
  Treatment treatment_;
  Definition definition_;
};

}  // namespace

c10::KernelFunction make_guard(const OperatorHandle& op, const Treatment& treatment) {
  return c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<Guard>(op, treatment));
}

c10::KernelFunction make_composite_guard(const Treatment& treatment) {
  return c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<CompositeGuard>(treatment));
}

c10::KernelFunction make_own_op(const OperatorHandle& op, const Kernel& kernel) {
  return c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<OwnOp>(op, kernel));
}

}  // namespace samebits::bridge

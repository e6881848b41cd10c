#include "torch/dispatch/guard.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "cpu/ieee_scope.h"
#include "torch/dispatch/call_site.h"
#include "torch/dispatch/cpu_parity.h"
#include "torch/dispatch/deterministic_mode.h"
#include "torch/dispatch/fallback.h"
#include "torch/dispatch/gpu_settings.h"
#include "torch/dispatch/own_kernel.h"
#include "torch/dispatch/registration.h"
#include "torch/dispatch/row_indexing.h"
#include "torch/dispatch/shared_writes.h"
#include "torch/gpu/foreach.h"
#include "torch/gpu/generators.h"
#include "torch/gpu/runtime.h"
#include "torch/record/watcher.h"
#include "torch/session/random_stream.h"
#include "torch/session/verdict.h"
#include "torch/support/thread_mode.h"
#include "torch/support/zero_init.h"

namespace samebits::bridge {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::OperatorHandle;
using torch::jit::Stack;

void run_unvouched(const OperatorHandle& op, const CallSite& site, StockKernel stock,
                   Stack& stack) {
  if (thread_mode() == ThreadMode::disabled) {
    stock(stack);
    if (site.is_on_gpu() && op.hasTag(at::Tag::nondeterministic_seeded))
      excuse_offset(site.device());
    return verdict().lower(
        {Level::unverified, "samebits.disabled", "let PyTorch's own kernels compute"});
  }
  if (!site.is_on_gpu()) return fall_back(op, site.finding(), stock, stack);
  const DilationOffCudnn careful(op, stack);
  const auto seeded = [&](Stack& arguments) {
    run_seeded_from_stream(op, arguments, site.device(), [&] { stock(arguments); });
  };
  fall_back(op, site.finding(), seeded, stack, site.obstacle());
}

void watched(const OperatorHandle& op, const OpPolicy& policy, Stack& stack,
             c10::function_ref<void()> run) {
  Watcher* watcher = Watcher::current();
  if (watcher == nullptr) return run();
  watcher->observe(op, policy, stack, run);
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

// The dispatcher does not keep a kernel alive while it runs. A guard can be removed meanwhile, by
// another thread or by the code that it calls.
c10::intrusive_ptr<c10::OperatorKernel> keep_alive(c10::OperatorKernel* kernel) {
  return c10::intrusive_ptr<c10::OperatorKernel>::reclaim_copy(kernel);
}

class Guard final : public c10::OperatorKernel {
 public:
  Guard(const OperatorHandle& op, const OpPolicy& policy)
      : policy_(policy),
        shared_writes_(op, policy),
        is_convolution_(op.operator_name().name == "aten::convolution"),
        is_indexing_(op.operator_name() == c10::OperatorName("aten::index", "Tensor")),
        is_plain_composite_(policy.exact == Exact::if_composed ||
                            (policy.is_aten && !computes_directly(op.operator_name().name) &&
                             op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd))) {
    if (op.hasKernelForDispatchKey(DispatchKey::BackendSelect)) {
      replaced_.emplace(op.getComputedKernelForDispatchKey(DispatchKey::BackendSelect));
    }
  }

  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    const auto alive = keep_alive(this);
    review_new_ops();
    const auto stock = [&](Stack& arguments) {
      if (replaced_.has_value()) return replaced_->callBoxed(op, keys, &arguments);
      op.redispatchBoxed(keys & kBelowGuard, &arguments);
    };
    if (thread_mode() == ThreadMode::unobserved) return stock(*stack);
    shared_writes_.check(*stack);
    // TorchScript's tracer leaves this op out, and records the `_convolution` that PyTorch calls.
    if (is_convolution_ && c10::impl::tls_is_dispatch_key_included(DispatchKey::Tracer)) {
      return stock(*stack);
    }
    // A rewrite's own ops are watched, as they are when it runs above autograd.
    if (policy_.rewrites() && !guards_are_passive()) return guard(op, keys, stack, stock);
    watched(op, policy_, *stack,
            [&] { return guards_are_passive() ? stock(*stack) : guard(op, keys, stack, stock); });
  }

 private:
  void guard(const OperatorHandle& op, DispatchKeySet keys, Stack* stack, StockKernel stock) const {
    const OpScope op_scope;
    if (policy_.leaves_memory_unwritten) {
      // PyTorch's kernels, and ours, fill what they allocate.
      return op_scope.is_outermost() ? allocate_zeroed(stock, *stack) : stock(*stack);
    }
    // Even an exact op may convert a number that it is given.
    const cpu::IeeeScope scope;
    CallSite site(op, policy_, keys, *stack);
    const bool ours = thread_mode() == ThreadMode::normal && site.is_served();
    if (ours && site.is_on_gpu()) {
      hold_gpu_settings();
      if (site.is_dense() && join_after_converting(op, policy_, stock, *stack)) return;
    }
    if (policy_.generator_argument >= 0 && site.is_dense_cpu()) use_callers_stream(*stack);
    if (is_indexing_ && ours && site.is_dense_cpu() && try_index_rows(op, *stack)) return;
    if (site.is_exact()) return stock(*stack);
    if (site.has_unknown_form()) return run_unvouched(op, site, stock, *stack);
    if (ours && site.is_on_gpu()) {
      if (run_on_gpu(op, site, stock, *stack)) return;
    } else if (ours && run_definition(op, site, stock, *stack)) {
      return;
    }
    if (is_plain_composite_ && site.is_dense_cpu() && site.is_composed()) return stock(*stack);
    run_unvouched(op, site, stock, *stack);
  }

  bool run_definition(const OperatorHandle& op, CallSite& site, StockKernel stock,
                      Stack& stack) const {
    if (!policy_.dense && !policy_.sparse && !policy_.complex) return false;
    const DeviceScope scope(site.device());
    if (policy_.dense == nullptr || !policy_.dense->definition.on_stack) return site.run_kernel();
    return site.is_dense() && policy_.dense->definition.on_stack(op, stack, stock);
  }

  // Whatever route the CPU takes, even where PyTorch has a kernel for the GPU alone.
  bool run_on_gpu(const OperatorHandle& op, CallSite& site, StockKernel stock, Stack& stack) const {
    if (prefers_vendor(op, policy_, stack)) return false;
    const DeviceScope scope(site.device());
    hint_at_tensor_cores(op, policy_, stack);
    bring_indices_over(op, policy_, stack);
    if (run_definition(op, site, stock, stack)) return true;
    const bool is_exact_on_cpu = policy_.exact == Exact::on_cpu;
    if ((is_plain_composite_ || is_exact_on_cpu) && site.is_composed()) {
      // A recording has each tensor's op, as it does on the CPU.
      const bool together = Watcher::current() == nullptr && run_foreach(op, policy_, stock, stack);
      if (!together) run_as_on_cpu(op, stack);
      return true;
    }
    return is_exact_on_cpu && site.is_dense() && run_with_cpu_parity(op, policy_, stock, stack);
  }

  void use_callers_stream(Stack& stack) const {
    c10::IValue& generator = torch::jit::peek(stack, policy_.generator_argument, policy_.arguments);
    generator = generator_or_callers(generator.toOptional<at::Generator>());
  }

  void allocate_zeroed(StockKernel stock, Stack& stack) const {
    const std::size_t written = stored_bytes(policy_.call_on(stack).destination());
    stock(stack);
    zero_storage_from(stack.back().toTensor(), written);
  }

  OpPolicy policy_;
  SharedWrites shared_writes_;
  bool is_convolution_;
  bool is_indexing_;
  bool is_plain_composite_;
  std::optional<c10::SafeKernelFunction> replaced_;
};

void guard_composite(const OperatorHandle& op, const OpPolicy& policy, DispatchKeySet keys,
                     Stack& stack) {
  const auto stock = [&](Stack& arguments) {
    const bool has_formula = !op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
    op.callBoxedForDispatchKey(
        has_formula ? DispatchKey::Autograd : DispatchKey::CompositeImplicitAutograd, arguments);
  };
  if (thread_mode() == ThreadMode::unobserved || guards_are_passive()) return stock(stack);
  CallSite site(op, policy, keys, stack);
  if ((!policy.rewrites() && !is_fused_only_on_gpu(op)) || site.has_unknown_form()) {
    if (site.has_fake_tensors() || site.is_exact()) return stock(stack);
    return run_unvouched(op, site, stock, stack);
  }
  const bool ours = thread_mode() == ThreadMode::normal && site.is_served();
  if (ours && site.is_on_gpu() && prefers_vendor(op, policy, stack)) {
    // PyTorch chooses among its attention kernels here.
    const DeterministicMode mode(op);
    return stock(stack);
  }
  if (ours && !policy.rewrites()) {
    return op.callBoxedForDispatchKey(DispatchKey::CompositeImplicitAutograd, stack);
  }
  const cpu::IeeeScope scope;
  // The ops that PyTorch's version calls have guards of their own.
  if (!ours || run_own_kernel(op, policy, *policy.dense, stack).has_value()) stock(stack);
}

class CompositeGuard final : public c10::OperatorKernel {
 public:
  explicit CompositeGuard(const OpPolicy& policy) : policy_(policy) {}

  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    const auto alive = keep_alive(this);
    guard_composite(op, policy_, keys, *stack);
  }

 private:
  OpPolicy policy_;
};

class LateGuard final : public c10::OperatorKernel {
 public:
  LateGuard(const OpPolicy& policy, DispatchKey key) : policy_(policy), key_(key) {}

  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    const auto alive = keep_alive(this);
    review_new_ops();
    if (key_ != DispatchKey::ADInplaceOrView) {
      // The dispatcher's own order of choice for an autograd key.
      if (is_composite(op)) return guard_composite(op, policy_, keys, *stack);
      if (!op.hasKernelForDispatchKey(DispatchKey::Autograd)) {
        // Without a kernel for this key, the call goes to autograd's fallback.
        return op.callBoxedForDispatchKey(DispatchKey::AutogradLazy, *stack);
      }
      if (!op.isKernelFallthroughKernel(DispatchKey::Autograd)) {
        return op.callBoxedForDispatchKey(DispatchKey::Autograd, *stack);
      }
    }
    op.redispatchBoxed(keys & DispatchKeySet(DispatchKeySet::FULL_AFTER, key_), stack);
  }

 private:
  OpPolicy policy_;
  DispatchKey key_;
};

class OwnOp final : public c10::OperatorKernel {
 public:
  explicit OwnOp(const OperatorHandle& op) : policy_(op) {}

  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    watched(op, policy_, *stack, [&] {
      const OpScope op_scope;
      const cpu::IeeeScope scope;
      const DeviceScope device(CallSite(op, policy_, keys, *stack).device());
      const std::optional<Declined> declined = run_own_kernel(op, policy_, *policy_.dense, *stack);
      TORCH_CHECK(!declined.has_value(), op.operator_name().name, " has no kernel for ",
                  declined->reason);
    });
  }

 private:
  OpPolicy policy_;
};

}  // namespace

bool is_composite(const OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         !op.hasKernelForAnyDispatchKey(DispatchKeySet{DispatchKey::CPU, DispatchKey::CUDA}) &&
         !op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) &&
         !op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional);
}

bool is_fused_only_on_gpu(const OperatorHandle& op) {
  return op.operator_name().name.starts_with("aten::") &&
         op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         op.hasKernelForDispatchKey(DispatchKey::CUDA) &&
         !op.hasKernelForDispatchKey(DispatchKey::CPU);
}

c10::KernelFunction make_guard(const OperatorHandle& op, const OpPolicy& policy) {
  return c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<Guard>(op, policy));
}

c10::KernelFunction make_composite_guard(const OpPolicy& policy) {
  return c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<CompositeGuard>(policy));
}

c10::KernelFunction make_late_guard(const OpPolicy& policy, DispatchKey key) {
  return c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<LateGuard>(policy, key));
}

c10::KernelFunction make_own_op(const OperatorHandle& op) {
  return c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<OwnOp>(op));
}

}  // namespace samebits::bridge

#include "torch/dispatch/call_site.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "torch/dispatch/gpu_settings.h"
#include "torch/dispatch/own_kernel.h"
#include "torch/gpu/runtime.h"

namespace samebits::bridge {
namespace {

using c10::DispatchKey;

bool is_inexact(at::ScalarType type) { return !at::isIntegralType(type, true); }

bool holds_inexact_number(const c10::IValue& value) {
  if (value.isTensor()) {
    return value.toTensor().defined() && is_inexact(value.toTensor().scalar_type());
  }
  if (!value.isList()) return value.isDouble() || value.isComplexDouble() || value.isSymFloat();
  const auto elements = value.toListRef();
  return std::any_of(elements.begin(), elements.end(), holds_inexact_number);
}

bool has_complex(const OpPolicy& policy, c10::ArrayRef<c10::IValue> arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const c10::IValue& value = arguments[i];
    const bool is_dtype = i < 64 && (policy.dtype_arguments >> i & 1) != 0 && value.isInt();
    if (value.isTensor() ? value.toTensor().defined() && value.toTensor().is_complex()
        : is_dtype       ? at::isComplexType(value.toScalarType())
                         : value.isComplexDouble()) {
      return true;
    }
  }
  return false;
}

// PythonDispatcher, which tracing switches on, is the one key above the guard in kBelowGuard.
DispatchKey backend_of(c10::DispatchKeySet keys) {
  return (keys & kBelowGuard).remove(DispatchKey::PythonDispatcher).highestPriorityTypeId();
}

}  // namespace

CallSite::CallSite(const c10::OperatorHandle& op, const OpPolicy& policy, c10::DispatchKeySet keys,
                   torch::jit::Stack& stack)
    : op_(op), policy_(policy), stack_(stack), backend_(backend_of(keys)) {
  if (backend_ == DispatchKey::Undefined) {
    // A factory has no tensor to tell its device.
    backend_ = DispatchKey::CPU;
    for (const c10::IValue& argument : arguments()) {
      if (argument.isDevice()) backend_ = c10::computeDispatchKey({}, {}, argument.toDevice());
    }
  }
  is_on_gpu_ = c10::toBackendComponent(backend_) == c10::BackendComponent::CUDABit;
  if (!is_on_gpu_) return;
  const std::optional<c10::Device> found = gpu_among(arguments());
  device_ = found.has_value() ? *found : c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice();
}

bool CallSite::is_dense() const {
  return is_dense_cpu() || c10::toFunctionalityKey(backend_) == DispatchKey::Dense;
}

bool CallSite::is_sparse() const {
  const DispatchKey functionality = c10::toFunctionalityKey(backend_);
  return functionality == DispatchKey::Sparse || functionality == DispatchKey::SparseCsr;
}

bool CallSite::is_served() const {
  if (is_on_gpu_) return open_gpu(device_).backend != nullptr;
  return c10::toBackendComponent(backend_) == c10::BackendComponent::CPUBit;
}

bool CallSite::has_fake_tensors() const {
  if (c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE)) return true;
  return std::ranges::any_of(arguments(), [](const c10::IValue& argument) {
    return argument.isTensor() && argument.toTensor().has_storage() &&
           argument.toTensor().storage().device_type() == c10::kMeta;
  });
}

bool CallSite::is_exact() const {
  if (c10::toBackendComponent(backend_) == c10::BackendComponent::MetaBit) return true;
  const Binding* binding = policy_.dense.get();
  if (binding != nullptr && binding->definition.is_exact) {
    return !binding->objection(arguments()) && binding->is_exact(policy_.call_on(stack_));
  }
  switch (policy_.exact) {
    case Exact::always: return true;
    case Exact::on_cpu: return is_dense_cpu();
    case Exact::for_integers:
      return (is_dense_cpu() || (is_on_gpu_ && is_dense())) && has_only_integers();
    case Exact::if_composed: return binding == nullptr && is_dense_cpu() && is_composed();
    default: return false;
  }
}

bool CallSite::is_composed() const {
  return is_dense() && !op_.hasKernelForDispatchKey(DispatchKey::CPU);
}

bool CallSite::has_unknown_form() {
  if (policy_.dense != nullptr) declined_ = policy_.dense->objection(arguments());
  return declined_.has_value();
}

bool CallSite::run_kernel() {
  const Binding* binding = is_dense()    ? policy_.dense.get()
                           : is_sparse() ? policy_.sparse.get()
                                         : nullptr;
  if (policy_.complex != nullptr && is_dense() && has_complex(policy_, arguments())) {
    binding = policy_.complex.get();
  }
  if (binding == nullptr || !binding->definition.kernel) return false;
  declined_ = run_own_kernel(op_, policy_, *binding, stack_);
  return !declined_.has_value();
}

Finding CallSite::finding() const {
  const std::string& name = op_.operator_name().name;
  if (policy_.is_collective) {
    return {Level::unverified, name, "is a collective whose order is not fixed"};
  }
  if (policy_.is_override) return {Level::machine, name, "is PyTorch's own kernel"};
  if (name.starts_with("image::")) {
    return {Level::unverified, name, "is not exact for this image format and mode"};
  }
  const std::string no_kernel = "has no samebits kernel";
  if (declined_.has_value()) {
    return {policy_.is_aten ? Level::machine : Level::unverified, name,
            no_kernel + " for " + declined_->reason};
  }
  if (!policy_.is_aten) return {Level::unverified, name, "is not one of PyTorch's core ops"};
  if (is_on_gpu_ && prefers_vendor(op_, policy_, stack_)) {
    return {Level::machine, name, "ran on PyTorch's kernel, for speed"};
  }
  if (is_dense() && is_served()) return {Level::machine, name, no_kernel};
  return {Level::machine, name, c10::str(no_kernel, " for ", backend_, " tensors")};
}

std::optional<Finding> CallSite::obstacle() const {
  if (!is_on_gpu_ || is_served()) return {};
  return Finding{Level::machine, device_.str(),
                 "runs PyTorch's kernels, because " + open_gpu(device_).obstacle};
}

c10::ArrayRef<c10::IValue> CallSite::arguments() const { return policy_.arguments_on(stack_); }

bool CallSite::has_only_integers() const {
  std::uint64_t is_dtype = policy_.dtype_arguments;
  for (const c10::IValue& argument : arguments()) {
    if (holds_inexact_number(argument)) return false;
    if ((is_dtype & 1) != 0 && argument.isInt() && is_inexact(argument.toScalarType()))
      return false;
    is_dtype >>= 1;
  }
  return true;
}

}  // namespace samebits::bridge

#include "torch/dispatch/call_site.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "torch/gpu/runtime.h"
#include "torch/dispatch/gpu_settings.h"
#include "torch/dispatch/own_kernel.h"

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

// PythonDispatcher, which tracing switches on, is the one key above the guard in kBelowGuard.
DispatchKey backend_of(c10::DispatchKeySet keys) {
  return (keys & kBelowGuard).remove(DispatchKey::PythonDispatcher).highestPriorityTypeId();
}

}  // namespace

Visit::Visit(const c10::OperatorHandle& op, const Treatment& treatment, c10::DispatchKeySet keys,
             torch::jit::Stack& stack)
    : op_(op), treatment_(treatment), stack_(stack), backend_(backend_of(keys)) {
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

bool Visit::is_dense() const {
  return is_dense_cpu() || c10::toFunctionalityKey(backend_) == DispatchKey::Dense;
}

bool Visit::is_sparse() const {
  const DispatchKey functionality = c10::toFunctionalityKey(backend_);
  return functionality == DispatchKey::Sparse || functionality == DispatchKey::SparseCsr;
}

bool Visit::is_served() const {
  if (is_on_gpu_) return open_gpu(device_).backend != nullptr;
  return c10::toBackendComponent(backend_) == c10::BackendComponent::CPUBit;
}

bool Visit::has_fake_tensors() const {
  if (c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE)) return true;
  return std::ranges::any_of(arguments(), [](const c10::IValue& argument) {
    return argument.isTensor() && argument.toTensor().has_storage() &&
           argument.toTensor().storage().device_type() == c10::kMeta;
  });
}

bool Visit::is_exact() const {
  if (c10::toBackendComponent(backend_) == c10::BackendComponent::MetaBit) return true;
  const Definition* definition = treatment_.definition;
  if (definition != nullptr && definition->is_exact != nullptr) {
    return definition->is_exact(call_on(treatment_, stack_));
  }
  switch (treatment_.exact) {
    case Exact::always: return true;
    case Exact::on_cpu: return is_dense_cpu();
    case Exact::for_integers:
      return (is_dense_cpu() || (is_on_gpu_ && is_dense())) && has_only_integers();
    case Exact::if_composed: return definition == nullptr && is_dense_cpu() && is_composed();
    default: return false;
  }
}

bool Visit::is_composed() const {
  return is_dense() && !op_.hasKernelForDispatchKey(DispatchKey::CPU);
}

Finding Visit::finding() const {
  const std::string& name = op_.operator_name().name;
  if (treatment_.is_collective) {
    return {Level::unverified, name, "is a collective whose order is not fixed"};
  }
  if (treatment_.is_override) return {Level::machine, name, "is PyTorch's own kernel"};
  if (name.starts_with("image::")) {
    return {Level::unverified, name, "is not exact for this image format and mode"};
  }
  if (!treatment_.is_aten) return {Level::unverified, name, "is not one of PyTorch's core ops"};
  if (is_on_gpu_ && prefers_vendor(op_, treatment_, stack_)) {
    return {Level::machine, name, "ran on PyTorch's kernel, for speed"};
  }
  std::string reason = "has no samebits kernel";
  if (!is_dense() || !is_served()) {
    reason += std::string(" for ") + c10::toString(backend_) + " tensors";
  } else if (treatment_.definition != nullptr) {
    reason += " for " + unusual_argument();
  }
  return {Level::machine, name, reason};
}

std::optional<Finding> Visit::obstacle() const {
  if (!is_on_gpu_ || is_served()) return {};
  return Finding{Level::machine, device_.str(),
                 "runs PyTorch's kernels, because " + open_gpu(device_).obstacle};
}

c10::ArrayRef<c10::IValue> Visit::arguments() const {
  return torch::jit::last(stack_, treatment_.arguments);
}

bool Visit::has_only_integers() const {
  std::uint64_t is_dtype = treatment_.dtype_arguments;
  for (const c10::IValue& argument : arguments()) {
    if (holds_inexact_number(argument)) return false;
    if ((is_dtype & 1) != 0 && argument.isInt() && is_inexact(argument.toScalarType()))
      return false;
    is_dtype >>= 1;
  }
  return true;
}

std::string Visit::unusual_argument() const {
  for (const c10::IValue& argument : arguments()) {
    if (!argument.isTensor() || !holds_inexact_number(argument)) continue;
    const Tensor& tensor = argument.toTensor();
    if (tensor.scalar_type() != at::kFloat && !tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      return std::string(c10::getDtypeNames(tensor.scalar_type()).first);
    }
  }
  return "these arguments";
}

}  // namespace samebits::bridge

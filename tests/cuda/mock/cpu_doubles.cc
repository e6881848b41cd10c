// Results for PyTorch's own CUDA kernels, which cannot run here. Each op's real host code runs, so
// its checks, launches and waits are the real ones. If it launched a kernel, PyTorch's CPU kernel
// then makes the results, in the device's memory.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>

#include <span>

#include "gpu.h"

namespace samebits::mock {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::IValue;
using torch::jit::Stack;

constexpr int kAssertionFailed = 710;

std::vector<Tensor> tensors_in(c10::ArrayRef<IValue> values) {
  std::vector<Tensor> tensors;
  for (const IValue& value : values) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
    if (!value.isList()) continue;
    for (const Tensor& tensor : tensors_in(value.toListRef())) tensors.push_back(tensor);
  }
  return tensors;
}

// A CPU tensor over the same bytes. It does not keep them alive, as a captured kernel would not.
Tensor host_alias(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda() || !tensor.has_storage()) return tensor;
  c10::Storage storage({}, tensor.storage().nbytes(),
                       at::DataPtr(const_cast<void*>(tensor.storage().data()), at::kCPU),
                       c10::GetCPUAllocator(), /*resizable=*/true);
  Tensor alias = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(DispatchKey::CPU), tensor.dtype());
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                     tensor.storage_offset());
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

IValue for_the_cpu(const IValue& value) {
  if (value.isTensor()) return host_alias(value.toTensor());
  if (value.isDevice()) return c10::Device(at::kCPU);
  if (value.isGenerator()) return {};
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& element : value.toListRef()) list.push_back(for_the_cpu(element));
  return list;
}

void call_on_cpu(const c10::OperatorHandle& op, Stack& stack) {
  const c10::impl::ExcludeDispatchKeyGuard below(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
  op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CPU), &stack);
}

// Past samebits's guards, which must not see the mock's own work.
void copy_on_cpu(const Tensor& to, const Tensor& from) {
  static const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", "");
  if (!to.defined() || !from.defined() || to.numel() != from.numel()) return;
  if (to.const_data_ptr() == from.const_data_ptr()) return;
  Stack stack{to, from, false};
  call_on_cpu(op, stack);
}

// An op may change its arguments through other ops before it launches its own kernel.
class Backup {
 public:
  Backup(const c10::FunctionSchema& schema, const Stack& arguments) {
    for (std::size_t i = 0; i < arguments.size() && schema.name() != "aten::copy_"; ++i) {
      const c10::Argument& formal = schema.arguments()[i];
      if (formal.alias_info() == nullptr || !formal.alias_info()->isWrite() || formal.is_out()) {
        continue;
      }
      for (const Tensor& tensor : tensors_in(arguments[i])) {
        if (!tensor.defined() || !tensor.is_cuda() || !tensor.has_storage()) continue;
        const DeviceAccess access;
        const auto* bytes = static_cast<const char*>(tensor.storage().data());
        saved_.emplace_back(tensor.storage(),
                            std::string(bytes, bytes + tensor.storage().nbytes()));
      }
    }
  }

  void restore() const {
    const DeviceAccess access;
    for (const auto& [storage, bytes] : saved_) {
      bytes.copy(static_cast<char*>(storage.mutable_data()), storage.nbytes());
    }
  }

 private:
  std::vector<std::pair<c10::Storage, std::string>> saved_;
};

// An op is logged with a mark if nothing in it can round.
bool has_only_integers(const Stack& arguments) {
  const std::vector<Tensor> tensors = tensors_in(arguments);
  return !tensors.empty() && std::all_of(tensors.begin(), tensors.end(), [](const Tensor& tensor) {
    return !tensor.defined() || at::isIntegralType(tensor.scalar_type(), /*includeBool=*/true);
  });
}

bool converts(const c10::OperatorHandle& op, const Stack& arguments) {
  const std::vector<Tensor> tensors = tensors_in(arguments);
  const auto differs = [&](const Tensor& tensor) { return tensor.dtype() != tensors[0].dtype(); };
  return op.operator_name().name.ends_with("copy_") &&
         std::any_of(tensors.begin(), tensors.end(), differs);
}

// For an op that takes integers on a GPU alone.
void widen_integers(Stack& arguments) {
  if (!has_only_integers(arguments)) return;
  for (IValue& argument : arguments) {
    if (!argument.isTensor()) continue;
    const Tensor wide = argument.toTensor().new_empty(argument.toTensor().sizes(), at::kDouble);
    copy_on_cpu(wide, argument.toTensor());
    argument = wide;
  }
}

class CpuDouble final : public c10::OperatorKernel {
 public:
  explicit CpuDouble(const c10::OperatorHandle& op)
      : host_code_(op.getComputedKernelForDispatchKey(DispatchKey::CUDA)),
        name_(c10::toString(op.operator_name()).substr(std::size("aten::") - 1)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    const Stack arguments = torch::jit::last(*stack, schema.arguments().size()).vec();
    const Backup backup(schema, arguments);
    const std::string label = name_ + (has_only_integers(arguments) ? "(integers)"
                                       : converts(op, arguments)    ? "(converting)"
                                                                    : "");
    Stream* stream = nullptr;
    {
      const RunningOp running(label);
      host_code_.callBoxed(op, keys, stack);
      stream = running.stream_to_redo_on();
    }
    if (stream == nullptr) return;
    Stack aliases;
    for (const IValue& argument : arguments) aliases.push_back(for_the_cpu(argument));
    const std::span results(stack->end() - std::ssize(schema.returns()), stack->end());
    if (stream->capture != nullptr) return capture(op, aliases, results, *stream);
    backup.restore();
    const DeviceAccess access;
    // A CPU kernel with several destinations returns references to arguments that it has dropped.
    Stack computed = aliases;
    if (compute(op, computed)) deliver(computed, results);
  }

 private:
  // Replaces the arguments with the results, or leaves the GPU a fault.
  static bool compute(const c10::OperatorHandle& op, Stack& stack) {
    const std::string& name = op.operator_name().name;
    try {
      if (name == "aten::histc") widen_integers(stack);
      call_on_cpu(op, stack);
      return true;
    } catch (const c10::NotImplementedError&) {
      log("UNDEFINED\t" + name);
    } catch (const c10::Error& error) {
      fault(kAssertionFailed, name + ": " + error.what_without_backtrace());
    }
    return false;
  }

  // Some results have sizes that only the kernel could find.
  static void deliver(const Stack& computed, std::span<IValue> results) {
    const std::vector<Tensor> from = tensors_in(computed);
    const std::vector<Tensor> to = tensors_in(c10::ArrayRef(results.data(), results.size()));
    for (std::size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
      if (!to[i].defined() || !from[i].defined()) continue;
      if (to[i].sizes() != from[i].sizes()) to[i].resize_(from[i].sizes());
      copy_on_cpu(host_alias(to[i]), from[i]);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i].isTensor() && !results[i].isList()) results[i] = computed[i];
    }
  }

  static void capture(const c10::OperatorHandle& op, const Stack& aliases,
                      std::span<IValue> results, Stream& stream) {
    Stack destinations;
    for (const IValue& result : results) destinations.push_back(for_the_cpu(result));
    enqueue(stream, [op, aliases, to = tensors_in(destinations)] {
      Stack stack = aliases;
      if (!compute(op, stack)) return;
      const std::vector<Tensor> from = tensors_in(stack);
      for (std::size_t i = 0; i < to.size(); ++i) copy_on_cpu(to[i], from.at(i));
    });
  }

  c10::SafeKernelFunction host_code_;
  std::string name_;
};

// `copy_` has no entry for CUDA, but launches kernels by itself.
bool can_launch(const c10::OperatorHandle& op) {
  const c10::OperatorName& name = op.operator_name();
  return name.name.starts_with("aten::") &&
         (op.hasKernelForDispatchKey(DispatchKey::CUDA) || c10::toString(name) == "aten::copy_");
}

class IgnoreWarnings final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

extern "C" void mock_install_cpu_doubles() {
  // PyTorch warns when a kernel is replaced.
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  auto* registrations = new std::vector<c10::RegistrationHandleRAII>;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op.has_value() || !can_launch(*op)) continue;
    auto kernel = c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<CpuDouble>(*op));
    registrations->push_back(dispatcher.registerImpl(name, DispatchKey::CUDA, std::move(kernel),
                                                     std::nullopt, nullptr, "mock"));
  }
}

}  // namespace samebits::mock

#include "torch/dispatch/autocast.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <span>

#include "torch/dispatch/registration.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

enum class Cast : std::uint8_t { down, to_widest, to_float32 };

// Any other op that either device's autocast knows runs in float32.
constexpr std::string_view kCastDown =
    " _convolution _native_multi_head_attention _scaled_dot_product_flash_attention"
    " _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv addr baddbmm bmm chain_matmul"
    " conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution"
    " cudnn_convolution cudnn_convolution_transpose einsum gru_cell linalg_multi_dot linalg_vecdot"
    " linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell "
    "scaled_dot_product_attention ";
constexpr std::string_view kCastToWidest =
    " addcdiv addcmul atan2 bilinear cat cross dot index_copy index_put scatter_add stack"
    " tensordot vdot ";
// PyTorch casts these further down, in each device's own recurrent op.
constexpr std::string_view kRecurrentLayers = " gru lstm rnn_relu rnn_tanh ";
constexpr std::string_view kVendorOps = " _cudnn_rnn miopen_rnn mkldnn_rnn_layer ";

bool is_listed(std::string_view list, const c10::OperatorName& op) {
  return list.find(' ' + op.name.substr(op.name.rfind(':') + 1) + ' ') != std::string_view::npos;
}

class AutocastRule final : public c10::OperatorKernel {
 public:
  AutocastRule(const c10::OperatorHandle& op, c10::DeviceType device, Cast cast)
      : device_(device),
        key_(at::autocast::get_autocast_dispatch_key_from_device_type(device)),
        cast_(cast) {
    if (op.hasKernelForDispatchKey(key_)) stock_.emplace(op.getComputedKernelForDispatchKey(key_));
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    if (thread_mode() != ThreadMode::normal || guards_are_passive()) {
      if (stock_.has_value()) return stock_->callBoxed(op, keys, stack);
      return op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, key_),
                                stack);
    }
    const c10::impl::ExcludeDispatchKeyGuard inside(key_);
    const std::span arguments(stack->end() - std::ssize(op.schema().arguments()), stack->end());
    at::ScalarType type =
        cast_ == Cast::to_float32 ? at::kFloat : at::autocast::get_autocast_dtype(device_);
    if (cast_ == Cast::to_widest) {
      for_eligible_tensors(arguments, [&](const at::Tensor& tensor) {
        if (tensor.scalar_type() != type) type = at::kFloat;
        return tensor;
      });
    }
    for_eligible_tensors(arguments, [&](const at::Tensor& tensor) {
      return at::autocast::cached_cast(type, tensor, device_);
    });
    op.callBoxed(stack);
  }

 private:
  template <class Replace>
  void for_eligible_tensors(std::span<c10::IValue> arguments, Replace replace) const {
    const auto replaced = [&](const at::Tensor& tensor) {
      return at::autocast::is_eligible(tensor, device_) ? replace(tensor) : tensor;
    };
    for (c10::IValue& argument : arguments) {
      if (argument.isTensor()) argument = replaced(argument.toTensor());
      if (!argument.isTensorList()) continue;
      std::vector<at::Tensor> tensors = argument.toTensorVector();
      std::transform(tensors.begin(), tensors.end(), tensors.begin(), replaced);
      argument = tensors;
    }
  }

  c10::DeviceType device_;
  c10::DispatchKey key_;
  Cast cast_;
  std::optional<c10::SafeKernelFunction> stock_;
};

std::optional<Cast> cast_for(const c10::OperatorHandle& op) {
  const c10::OperatorName& name = op.operator_name();
  if (!name.name.starts_with("aten::") || is_listed(kVendorOps, name)) return std::nullopt;
  if (is_listed(kRecurrentLayers, name)) return Cast::down;
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU) &&
      !op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCUDA)) {
    return std::nullopt;
  }
  if (is_listed(kCastDown, name)) return Cast::down;
  return is_listed(kCastToWidest, name) ? Cast::to_widest : Cast::to_float32;
}

// Never destroyed: ops may run while the process exits.
std::vector<c10::RegistrationHandleRAII>& autocast_registrations() {
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  return *registrations;
}

class DropWarnings final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

void install_autocast_rules() {
  // PyTorch warns when a kernel is replaced.
  DropWarnings drop;
  const c10::WarningUtils::WarningHandlerGuard quiet(&drop);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    const std::optional<Cast> cast = op.has_value() ? cast_for(*op) : std::nullopt;
    if (!cast.has_value()) continue;
    for (const c10::DeviceType device : {c10::kCPU, c10::kCUDA}) {
      auto rule = c10::KernelFunction::makeFromBoxedFunctor(
          std::make_unique<AutocastRule>(*op, device, *cast));
      autocast_registrations().push_back(dispatcher.registerImpl(
          name, at::autocast::get_autocast_dispatch_key_from_device_type(device), std::move(rule),
          std::nullopt, nullptr, "samebits"));
    }
  }
}

void remove_autocast_rules() { autocast_registrations().clear(); }

}  // namespace samebits::bridge

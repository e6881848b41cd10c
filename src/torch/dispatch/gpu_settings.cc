#include "torch/dispatch/gpu_settings.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/AutogradState.h>

#include <cstdlib>
#include <mutex>
#include <set>

#include "torch/session/verdict.h"
#include "torch/support/floating.h"
#include "torch/support/named_arguments.h"

namespace samebits::bridge {
namespace {

std::atomic<bool> took_cudnn_away = false;
thread_local bool took_threads_away = false;

std::mutex dilation_mutex;
int dilated_calls = 0;
bool cudnn_before_dilation = false;

bool is_one_of(const c10::OperatorHandle& op, const std::set<std::string_view>& names) {
  return names.contains(op.operator_name().name);
}

bool is_gemm(const c10::OperatorHandle& op) {
  static const auto* const names = new std::set<std::string_view>{
      "aten::mm",          "aten::bmm",          "aten::addmm",
      "aten::baddbmm",     "aten::addbmm",       "aten::addmv",
      "aten::convolution", "aten::_convolution", "aten::convolution_backward"};
  return is_one_of(op, *names);
}

// PyTorch's are single, deterministic kernels.
bool is_row_op(const c10::OperatorHandle& op) {
  static const auto* const names =
      new std::set<std::string_view>{"aten::native_layer_norm", "aten::native_layer_norm_backward",
                                     "aten::native_group_norm", "aten::native_group_norm_backward",
                                     "aten::native_batch_norm", "aten::native_batch_norm_backward",
                                     "aten::_fused_rms_norm",   "aten::_foreach_norm",
                                     "aten::_softmax",          "aten::_softmax_backward_data",
                                     "aten::_log_softmax",      "aten::_log_softmax_backward_data"};
  return is_one_of(op, *names);
}

// cuDNN's dropout has a state that cannot be saved.
bool is_recurrent_without_dropout(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  static const auto* const names =
      new std::set<std::string_view>{"aten::lstm", "aten::gru", "aten::rnn_tanh", "aten::rnn_relu"};
  if (!is_one_of(op, *names)) return false;
  const NamedArguments arguments(op, stack);
  return arguments["dropout"].toDouble() == 0 || !arguments["train"].toBool();
}

bool is_dilated(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  if (op.operator_name().name.find("convolution") == std::string::npos) return false;
  const c10::IValue dilation = NamedArguments(op, stack).value_or("dilation", {});
  return dilation.isList() &&
         std::ranges::any_of(dilation.toDimVector(), [](std::int64_t step) { return step != 1; });
}

bool starts_with_16_bits(const OpPolicy& policy, torch::jit::Stack& stack) {
  if (policy.arguments == 0) return false;
  const c10::IValue& first = policy.arguments_on(stack).front();
  return first.isTensor() && first.toTensor().defined() &&
         is_16_bit(first.toTensor().scalar_type());
}

}  // namespace

void prepare_cuda_libraries() { setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0); }

void hold_gpu_settings() {
  // With a thread for each device, a backward pass that spans devices adds in a racy order. On the
  // caller's thread alone, it adds in the order that the CPU does.
  c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  if (autograd.get_multithreading_enabled()) {
    autograd.set_multithreading_enabled(false);
    took_threads_away = true;
  }
  // Batch norm, CTC, grid sampling and RNNs choose cuDNN above our hook. Scripts often switch it
  // on.
  if (verdict().goal() != Level::portable) {
    if (took_cudnn_away.exchange(false)) at::globalContext().setUserEnabledCuDNN(true);
  } else if (at::globalContext().userEnabledCuDNN()) {
    at::globalContext().setUserEnabledCuDNN(false);
    took_cudnn_away = true;
  }
}

void restore_gpu_settings() {
  if (took_cudnn_away.exchange(false)) at::globalContext().setUserEnabledCuDNN(true);
  if (std::exchange(took_threads_away, false)) {
    c10::AutogradState::get_tls_state().set_multithreading_enabled(true);
  }
}

bool prefers_vendor(const c10::OperatorHandle& op, const OpPolicy& policy,
                    torch::jit::Stack& stack) {
  if (verdict().goal() != Level::machine) return false;
  if (op.operator_name().name == "aten::scaled_dot_product_attention") {
    return starts_with_16_bits(policy, stack);
  }
  return is_row_op(op) || is_recurrent_without_dropout(op, stack) ||
         (is_gemm(op) && !is_dilated(op, stack));
}

void hint_at_tensor_cores(const c10::OperatorHandle& op, const OpPolicy& policy,
                          torch::jit::Stack& stack) {
  static std::atomic<bool> given = false;
  if (given || verdict().goal() != Level::portable || !starts_with_16_bits(policy, stack)) return;
  if (!is_gemm(op) || given.exchange(true)) return;
  std::fputs(
      "samebits: portable bits forgo tensor cores. To repeat runs on this GPU model alone, and "
      "faster, use --level machine\n",
      stderr);
}

DilationOffCudnn::DilationOffCudnn(const c10::OperatorHandle& op, torch::jit::Stack& stack)
    : active_(is_dilated(op, stack)) {
  if (!active_) return;
  const std::lock_guard lock(dilation_mutex);
  if (dilated_calls++ == 0) cudnn_before_dilation = at::globalContext().userEnabledCuDNN();
  at::globalContext().setUserEnabledCuDNN(false);
}

DilationOffCudnn::~DilationOffCudnn() {
  if (!active_) return;
  const std::lock_guard lock(dilation_mutex);
  if (--dilated_calls == 0) at::globalContext().setUserEnabledCuDNN(cudnn_before_dilation);
}

}  // namespace samebits::bridge

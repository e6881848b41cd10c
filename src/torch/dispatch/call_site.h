// One call, as the guard sees it: where its tensors are, and whether PyTorch's kernel is exact.
#pragma once

#include <ATen/core/stack.h>

#include "samebits/samebits.h"
#include "torch/support/op_policy.h"

namespace samebits::bridge {

class CallSite {
 public:
  CallSite(const c10::OperatorHandle& op, const OpPolicy& policy, c10::DispatchKeySet keys,
           torch::jit::Stack& stack);

  c10::Device device() const { return device_; }
  bool is_on_gpu() const { return is_on_gpu_; }
  bool is_dense() const;
  bool is_dense_cpu() const { return backend_ == c10::DispatchKey::CPU; }
  bool is_sparse() const;
  // Whether our kernels run on its device.
  bool is_served() const;

  // Above autograd, the fake tensors of a trace still carry the keys of a real device.
  bool has_fake_tensors() const;
  bool is_exact() const;
  // Whether the kernel that PyTorch has for the CPU is one that it lists as only calling other ops.
  bool is_composed() const;

  // Whether PyTorch has changed the op from what our definition was written for.
  bool has_unknown_form();
  // Runs our kernel, if there is one. After either of these, the finding says what was wrong.
  bool run_kernel();

  // What the verdict is told if PyTorch's kernel computes.
  Finding finding() const;
  // For a GPU that our kernels cannot run on: one finding that stands for all of its ops.
  std::optional<Finding> obstacle() const;

 private:
  c10::ArrayRef<c10::IValue> arguments() const;
  bool has_only_integers() const;

  const c10::OperatorHandle& op_;
  const OpPolicy& policy_;
  torch::jit::Stack& stack_;
  c10::DispatchKey backend_;
  c10::Device device_ = c10::kCPU;
  bool is_on_gpu_ = false;
  std::optional<Declined> declined_;
};

inline constexpr c10::DispatchKeySet kBelowGuard{c10::DispatchKeySet::FULL_AFTER,
                                                 c10::DispatchKey::BackendSelect};

}  // namespace samebits::bridge

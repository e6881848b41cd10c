// PyTorch's settings that decide a GPU's bits, and the choice between our kernels and the vendor's.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {

// Before CUDA starts: fixes cuBLAS's workspace, unless the user has.
void prepare_cuda_libraries();

// At each op on a GPU that has our kernels.
void hold_gpu_settings();
// Gives back what that changed.
void restore_gpu_settings();

// Whether the level `machine` leaves this call to PyTorch's kernel, for its speed.
bool prefers_vendor(const c10::OperatorHandle& op, const OpPolicy& policy,
                    torch::jit::Stack& stack);

// Says once that `machine` is faster, if this call would have used tensor cores there.
void hint_at_tensor_cores(const c10::OperatorHandle& op, const OpPolicy& policy,
                          torch::jit::Stack& stack);

// While one exists for a dilated convolution, cuDNN is off: its deterministic kernels crawl there.
class DilationOffCudnn {
 public:
  DilationOffCudnn(const c10::OperatorHandle& op, torch::jit::Stack& stack);
  DilationOffCudnn(const DilationOffCudnn&) = delete;
  DilationOffCudnn& operator=(const DilationOffCudnn&) = delete;
  ~DilationOffCudnn();

 private:
  bool active_;
};

}  // namespace samebits::bridge

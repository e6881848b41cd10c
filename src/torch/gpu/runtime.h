// What ops need of PyTorch's CUDA runtime. Its source file also loads our backend.
#pragma once

#include <c10/core/Stream.h>

#include "torch/support/device_scope.h"

namespace c10 {
struct IValue;
class OperatorHandle;
}  // namespace c10

namespace samebits::bridge {

// The first GPU that the values name or lie on, with its index.
std::optional<c10::Device> gpu_among(c10::ArrayRef<c10::IValue> values);

c10::Stream current_stream(c10::Device gpu);
// Whether that stream is being captured into a CUDA graph.
bool is_capturing(c10::Device gpu);

// Runs the kernel that PyTorch would for CPU tensors, which must only call other ops.
void run_as_on_cpu(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack);

}  // namespace samebits::bridge

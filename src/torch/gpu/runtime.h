// Which backend serves a GPU, and which device the current op runs on.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ArrayRef.h>

#include "cuda/backend.h"
#include "samebits/samebits.h"

namespace c10 {
struct IValue;
}

namespace samebits::bridge {

// The one that PyTorch's own tensors use, even if the script has plugged in another.
c10::Allocator* gpu_allocator();

struct Gpu {
  const cuda::Backend* backend;  // null if our kernels cannot run on it
  std::string obstacle;          // then, why not
};

// The first call for a device loads the backend and tests it. Throws if it computes wrongly.
SAMEBITS_API const Gpu& open_gpu(c10::Device device);

// The first GPU that the values name or lie on, with its index.
std::optional<c10::Device> gpu_among(c10::ArrayRef<c10::IValue> values);

c10::Stream current_stream(c10::Device gpu);
// Whether that stream is being captured into a CUDA graph.
bool is_capturing(c10::Device gpu);

// While one exists, `device()` is the backend of this device, which must have one, and PyTorch's
// current device is this one.
class DeviceScope {
 public:
  explicit DeviceScope(c10::Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

  static c10::Device device();
  // Null on the CPU.
  static const cuda::Backend* gpu();

 private:
  c10::Device outer_device_;
  const cuda::Backend* outer_gpu_;
  c10::OptionalDeviceGuard guard_;
};

}  // namespace samebits::bridge

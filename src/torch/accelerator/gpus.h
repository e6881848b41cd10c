// Which backend serves a GPU, and which device the current op runs on.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/DispatchKey.h>

#include <vector>

#include "cuda/backend.h"
#include "samebits/samebits.h"

namespace samebits::bridge {

// A type of device that the CUDA backend's kernels can serve.
struct GpuKind {
  c10::DeviceType type;
  c10::BackendComponent component;
  // As samebits_open_gpu.
  cuda::Backend* (*open)(int index, const cuda::Host& host, std::string& obstacle);
  void* (*current_stream)(c10::DeviceIndex index);
};

// CUDA is always one. Tests add an emulated one, before they enable samebits.
SAMEBITS_API std::vector<GpuKind>& gpu_kinds();
bool is_gpu_type(c10::DeviceType type);

// The one that PyTorch's own tensors use, even if the script has plugged in another.
c10::Allocator* gpu_allocator(c10::DeviceType type);

struct Gpu {
  const cuda::Backend* backend;  // null if our kernels cannot run on it
  std::string obstacle;          // then, why not
};

// The first call for a device loads the backend and tests it. Throws if it computes wrongly.
SAMEBITS_API const Gpu& open_gpu(c10::Device device);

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

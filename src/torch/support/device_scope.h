// Which device the current op runs on, and the backend that serves it.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/DeviceGuard.h>

#include "cuda/backend.h"
#include "samebits/samebits.h"

namespace samebits::bridge {

// The backend of the device that the current op runs on.
const Device& device();

// Chooses the CPU's instruction set by SAMEBITS_ISA, and returns its name.
std::string_view select_isa();
// Those that this CPU runs, fastest first.
SAMEBITS_API std::vector<std::string_view> isa_names();

struct Gpu {
  const cuda::Backend* backend;  // null if our kernels cannot run on it
  std::string obstacle;          // then, why not
};

// The first call for a device runs the loader. Throws if the GPU computes wrongly.
SAMEBITS_API const Gpu& open_gpu(c10::Device device);

// The one constant of this type tells `open_gpu` how to load and test a backend.
struct GpuLoader {
  explicit GpuLoader(const Gpu* (*load)(c10::Device));
};

// The one that PyTorch's own tensors use, even if the script has plugged in another.
c10::Allocator* gpu_allocator();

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

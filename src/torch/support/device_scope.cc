#include "torch/support/device_scope.h"

#include <ATen/detail/CUDAHooksInterface.h>

#include <cstdlib>
#include <mutex>

#include "cpu/device.h"
#include "torch/support/torch_threads.h"

namespace samebits::bridge {
namespace {

// Devices are never destroyed: an op may still be running on the last one.
std::atomic<const Device*> current_device = nullptr;

thread_local c10::Device scope_device = c10::kCPU;
thread_local const cuda::Backend* scope_gpu = nullptr;

const Gpu* (*load_gpu)(c10::Device) = nullptr;

}  // namespace

const Device& device() {
  const Device* gpu = scope_gpu;
  return gpu != nullptr ? *gpu : *current_device.load(std::memory_order_acquire);
}

std::string_view select_isa() {
  static std::string_view selected;
  const char* wanted = std::getenv("SAMEBITS_ISA");
  const cpu::Isa isa = cpu::find_isa(wanted == nullptr ? "" : wanted);
  if (isa.name != selected) current_device = cpu::make_device(isa, torch_threads()).release();
  return selected = isa.name;
}

std::vector<std::string_view> isa_names() {
  std::vector<std::string_view> names;
  for (const cpu::Isa& isa : cpu::available_isas()) names.push_back(isa.name);
  return names;
}

GpuLoader::GpuLoader(const Gpu* (*load)(c10::Device)) { load_gpu = load; }

c10::Allocator* gpu_allocator() { return at::detail::getCUDAHooks().getCUDADeviceAllocator(); }

const Gpu& open_gpu(c10::Device device) {
  static std::array<std::atomic<const Gpu*>, 128> opened;
  static std::mutex mutex;
  std::atomic<const Gpu*>& slot = opened.at(device.index());
  if (slot == nullptr) {
    const std::lock_guard lock(mutex);
    if (slot == nullptr) slot = load_gpu(device);
  }
  return *slot;
}

DeviceScope::DeviceScope(c10::Device device) : outer_device_(scope_device), outer_gpu_(scope_gpu) {
  const bool is_gpu = !device.is_cpu() && !device.is_meta();
  if (is_gpu) guard_.reset_device(device);
  const cuda::Backend* backend = is_gpu ? open_gpu(device).backend : nullptr;
  TORCH_CHECK(!is_gpu || backend != nullptr, "samebits: its kernels cannot run on ", device, ": ",
              open_gpu(device).obstacle);
  scope_gpu = backend;
  scope_device = device;
}

DeviceScope::~DeviceScope() {
  scope_device = outer_device_;
  scope_gpu = outer_gpu_;
}

c10::Device DeviceScope::device() { return scope_device; }
const cuda::Backend* DeviceScope::gpu() { return scope_gpu; }

}  // namespace samebits::bridge

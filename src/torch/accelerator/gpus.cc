#include "torch/accelerator/gpus.h"

#include <ATen/Context.h>
#include <dlfcn.h>

#include <filesystem>
#include <mutex>

#include "cuda/self_test.h"

namespace samebits::bridge {
namespace {

thread_local c10::Device scope_device = c10::kCPU;
thread_local const cuda::Backend* scope_gpu = nullptr;

// Part of PyTorch's stable C interface. Looking it up spares us CUDA's headers and libraries.
using StreamGetter = std::int32_t (*)(std::int32_t index, void** stream);

StreamGetter stream_getter() {
  static const auto getter = [] {
    void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    return library == nullptr ? nullptr
                              : reinterpret_cast<StreamGetter>(
                                    dlsym(library, "aoti_torch_get_current_cuda_stream"));
  }();
  return getter;
}

void* current_cuda_stream(c10::DeviceIndex index) {
  void* stream = nullptr;
  TORCH_CHECK(stream_getter()(index, &stream) == 0, "samebits: PyTorch has no CUDA stream");
  return stream;
}

cuda::Backend* open_cuda(int index, const cuda::Host& host, std::string& obstacle) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&open_cuda), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename("libsamebits_cuda.so");
  if (stream_getter() == nullptr) {
    obstacle = "this PyTorch is not built for NVIDIA's CUDA";
  } else if (!std::filesystem::exists(path)) {
    obstacle = "samebits was built without CUDA, so install it again on this machine";
  } else if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    auto* open =
        reinterpret_cast<decltype(&samebits_open_gpu)>(dlsym(library, "samebits_open_gpu"));
    return open(index, host, obstacle);
  } else {
    obstacle = dlerror();
  }
  return nullptr;
}

// Kernels run inside a DeviceScope, so PyTorch's allocator takes the right device and stream.
class Lender final : public cuda::Host {
 public:
  Lender(const GpuKind& kind, c10::DeviceIndex index)
      : allocator_(gpu_allocator(kind.type)), stream_(kind.current_stream), index_(index) {}

  void* stream() const override { return stream_(index_); }
  void* allocate(std::size_t bytes) const override {
    return bytes == 0 ? nullptr : allocator_->raw_allocate(bytes);
  }
  void release(void* memory) const override {
    if (memory != nullptr) allocator_->raw_deallocate(memory);
  }

 private:
  c10::Allocator* allocator_;
  void* (*stream_)(c10::DeviceIndex);
  c10::DeviceIndex index_;
};

std::size_t kind_number(c10::DeviceType type) {
  const auto matches = [&](const GpuKind& kind) { return kind.type == type; };
  return std::find_if(gpu_kinds().begin(), gpu_kinds().end(), matches) - gpu_kinds().begin();
}

// Never destroyed: ops may run while the process exits.
const Gpu* open_and_test(const GpuKind& kind, c10::Device device) {
  at::globalContext().lazyInitDevice(device.type());
  const c10::DeviceGuard guard(device);
  auto host = std::make_unique<Lender>(kind, device.index());
  std::string obstacle;
  std::unique_ptr<const cuda::Backend> backend(kind.open(device.index(), *host, obstacle));
  if (backend == nullptr) return new Gpu{nullptr, obstacle};
  TORCH_CHECK(!backend->is_capturing(), "samebits: run one op on ", device,
              " before capturing a CUDA graph, so that its self-test can run");
  TORCH_CHECK(cuda::run_self_test(*backend) == cuda::kSelfTestDigest, "samebits: on ", device,
              ", the self-test's results differ from the CPU's. The GPU, its driver or the nvcc "
              "that built samebits computes wrongly. `samebits doctor` lists the versions.");
  [[maybe_unused]] const Lender* kept = host.release();
  return new Gpu{backend.release(), {}};
}

}  // namespace

std::vector<GpuKind>& gpu_kinds() {
  static auto* const kinds = new std::vector<GpuKind>{
      {c10::kCUDA, c10::BackendComponent::CUDABit, open_cuda, current_cuda_stream}};
  return *kinds;
}

bool is_gpu_type(c10::DeviceType type) { return kind_number(type) < gpu_kinds().size(); }

c10::Allocator* gpu_allocator(c10::DeviceType type) {
  return type == c10::kCUDA ? at::detail::getCUDAHooks().getCUDADeviceAllocator()
                            : c10::GetAllocator(type);
}

const Gpu& open_gpu(c10::Device device) {
  constexpr std::size_t kMostKinds = 2;
  static std::array<std::array<std::atomic<const Gpu*>, 128>, kMostKinds> opened;
  static std::mutex mutex;
  const std::size_t kind = kind_number(device.type());
  std::atomic<const Gpu*>& slot = opened.at(kind).at(device.index());
  if (slot == nullptr) {
    const std::lock_guard lock(mutex);
    if (slot == nullptr) slot = open_and_test(gpu_kinds().at(kind), device);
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

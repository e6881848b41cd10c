#include "torch/gpu/runtime.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <filesystem>

#include "composite/self_test.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

// Looking functions up, in PyTorch's CUDA library or its runtime, spares us their headers. Null for
// a PyTorch without CUDA.
template <class Function>
Function* find_cuda_function(const char* name) {
  void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}

// Part of PyTorch's stable C interface.
auto* stream_getter() {
  static auto* const getter = find_cuda_function<std::int32_t(std::int32_t index, void** stream)>(
      "aoti_torch_get_current_cuda_stream");
  return getter;
}

void* current_cuda_stream(c10::DeviceIndex index) {
  void* stream = nullptr;
  TORCH_CHECK(stream_getter()(index, &stream) == 0, "samebits: PyTorch has no CUDA stream");
  return stream;
}

cuda::Backend* open_backend(int index, const cuda::Host& host, std::string& obstacle) {
  constexpr const char* kLibrary = "libsamebits_cuda.so";  // beside this one, on its run path
  if (stream_getter() == nullptr) {
    obstacle = "this PyTorch is not built for NVIDIA's CUDA";
    return nullptr;
  }
  if (void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL)) {
    auto* open =
        reinterpret_cast<decltype(&samebits_open_gpu)>(dlsym(library, "samebits_open_gpu"));
    return open(index, host, obstacle);
  }
  obstacle = dlerror();
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&open_backend), &self);
  if (!std::filesystem::exists(std::filesystem::path(self.dli_fname).replace_filename(kLibrary))) {
    obstacle = "samebits was built without CUDA, so install it again on this machine";
  }
  return nullptr;
}

// Kernels run inside a DeviceScope, so PyTorch's allocator takes the right device and stream.
class Lender final : public cuda::Host {
 public:
  explicit Lender(c10::Device gpu) : allocator_(gpu_allocator()), gpu_(gpu) {}

  void* stream() const override { return current_cuda_stream(gpu_.index()); }
  void* allocate(std::size_t bytes) const override {
    return bytes == 0 ? nullptr : allocator_->raw_allocate(bytes);
  }
  void release(void* memory) const override {
    if (memory != nullptr) allocator_->raw_deallocate(memory);
  }

  // PyTorch does not reuse pinned memory until its copy has run.
  void send(void* to, const void* from, std::size_t bytes) const override {
    const Unobserved unobserved;
    const auto count = static_cast<std::int64_t>(bytes);
    const at::Tensor pinned = at::empty({count}, at::dtype(at::kByte).pinned_memory(true));
    std::memcpy(pinned.mutable_data_ptr(), from, bytes);
    at::from_blob(to, {count}, at::dtype(at::kByte).device(gpu_)).copy_(pinned, true);
  }

 private:
  c10::Allocator* allocator_;
  c10::Device gpu_;
};

// Never destroyed: ops may run while the process exits.
const Gpu* open_and_test(c10::Device device) {
  at::globalContext().lazyInitDevice(device.type());
  const c10::DeviceGuard guard(device);
  auto host = std::make_unique<Lender>(device);
  std::string obstacle;
  std::unique_ptr<const cuda::Backend> backend(open_backend(device.index(), *host, obstacle));
  if (backend == nullptr) return new Gpu{nullptr, obstacle};
  TORCH_CHECK(!is_capturing(device), "samebits: run one op on ", device,
              " before capturing a CUDA graph, so that its self-test can run");
  TORCH_CHECK(composite::run_self_test(*backend) == composite::kSelfTestDigest, "samebits: on ",
              device,
              ", the self-test's results differ from the CPU's. The GPU, its driver or the nvcc "
              "that built samebits computes wrongly. `samebits doctor` lists the versions.");
  [[maybe_unused]] const Lender* kept = host.release();
  return new Gpu{backend.release(), {}};
}

const GpuLoader kLoader(open_and_test);

}  // namespace

std::optional<c10::Device> gpu_among(c10::ArrayRef<c10::IValue> values) {
  for (const c10::IValue& value : values) {
    std::optional<c10::Device> found;
    if (value.isTensor() && value.toTensor().defined()) found = value.toTensor().device();
    if (value.isDevice()) found = value.toDevice();
    if (value.isList() && !value.isIntList()) found = gpu_among(value.toListRef());
    if (!found.has_value() || !found->is_cuda()) continue;
    return found->has_index() ? *found : c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice();
  }
  return {};
}

c10::Stream current_stream(c10::Device gpu) {
  return c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(gpu);
}

bool is_capturing(c10::Device gpu) {
  static auto* const ask =
      find_cuda_function<int(void* stream, int* status)>("cudaStreamIsCapturing");
  if (ask == nullptr || stream_getter() == nullptr) return false;
  void* stream = current_cuda_stream(gpu.index());
  int status = 0;
  // The default stream is never captured.
  return stream != nullptr && ask(stream, &status) == 0 && status != 0;
}

void run_as_on_cpu(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

}  // namespace samebits::bridge

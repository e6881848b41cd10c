// A PyTorch device, "emulated", for tests of everything between PyTorch and the CUDA kernels.
// samebits runs its own kernels on it through the emulator. The kernels that PyTorch would supply
// are the CPU's, on copies.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "device_memory.h"
#include "emulator.h"
#include "torch/accelerator/gpus.h"
#include "torch/thread_mode.h"

namespace samebits::test {
namespace {

using at::Tensor;
using emulation::gpu;
using emulation::kGpus;

constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;
constexpr c10::DispatchKeySet kKeys{c10::DispatchKey::PrivateUse1};

thread_local c10::DeviceIndex current_index = 0;
thread_local bool in_stock_kernel = false;
emulation::Stream streams[kGpus] = {{0}, {1}, {2}};
bool corrupts_memory = false;

struct GuardImpl final : c10::impl::NoOpDeviceGuardImpl<kType> {
  c10::Device getDevice() const override { return {kType, current_index}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_index = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device old = getDevice();
    setDevice(device);
    return old;
  }
  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  c10::DeviceIndex deviceCount() const noexcept override { return kGpus; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  void synchronizeDevice(c10::DeviceIndex /*index*/) const override {}
};

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    void* memory = bytes == 0 ? nullptr : emulation::allocate_on_device(bytes);
    return {memory, memory, raw_deleter(), {kType, current_index}};
  }
  c10::DeleterFnPtr raw_deleter() const override { return emulation::release_on_device; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    const emulation::DeviceAccess access;
    default_copy_data(to, from, bytes);
  }
} allocator;

// As CUDA's: a seed and an offset.
class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::DeviceIndex index) : GeneratorImpl({kType, index}, kKeys) {}

  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t current_seed() const override { return state_[0]; }
  uint64_t seed() override { return state_[0]; }
  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4");
    state_[1] = offset;
  }
  uint64_t get_offset() const override { return state_[1]; }
  void set_state(const c10::TensorImpl& state) override {
    std::memcpy(state_.data(), state.data(), sizeof(state_));
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const Tensor state = at::detail::empty_cpu({sizeof(state_)}, at::kByte);
    std::memcpy(state.data_ptr(), state_.data(), sizeof(state_));
    return state.getIntrusivePtr();
  }

 private:
  GeneratorImpl* clone_impl() const override {
    auto* copy = new Generator(device().index());
    copy->state_ = state_;
    return copy;
  }

  std::array<uint64_t, 2> state_{c10::default_rng_seed_val, 0};
};

void grow(const c10::Storage& storage, std::size_t bytes) {
  const c10::DeviceGuard guard(storage.device());
  c10::DataPtr larger = allocator.allocate(bytes);
  if (storage.nbytes() > 0) {
    allocator.copy_data(larger.get(), storage.data(), std::min(bytes, storage.nbytes()));
  }
  storage.set_data_ptr_noswap(std::move(larger));
  storage.set_nbytes(bytes);
}

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return at::make_generator<Generator>(index < 0 ? current_index : index);
  }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    static const auto* const defaults = new std::array<at::Generator, kGpus>{
        getNewGenerator(0), getNewGenerator(1), getNewGenerator(2)};
    return defaults->at(index < 0 ? current_index : index);
  }
  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    grow(storage, bytes);
  }
};

Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> type,
             std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
             std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(sizes, &allocator, kKeys, c10::dtype_or_default(type), format);
}

Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                     std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                     std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(sizes, strides, &allocator, kKeys,
                                           c10::dtype_or_default(type));
}

void fit_storage(const Tensor& self) {
  const std::size_t bytes = at::detail::computeStorageNbytes(
      self.sizes(), self.strides(), self.element_size(), self.storage_offset());
  if (self.numel() > 0 && bytes > self.storage().nbytes()) grow(self.storage(), bytes);
}

const Tensor& resize(const Tensor& self, at::IntArrayRef sizes,
                     std::optional<at::MemoryFormat> format) {
  if (self.sizes() != sizes) self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  if (format.has_value()) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  fit_storage(self);
  return self;
}

Tensor& set_storage(Tensor& self, c10::Storage storage, int64_t offset, at::IntArrayRef sizes,
                    at::IntArrayRef strides) {
  c10::TensorImpl& impl = *self.unsafeGetTensorImpl();
  impl.set_storage_keep_dtype(std::move(storage));
  impl.set_storage_offset(offset);
  strides.data() == nullptr ? impl.set_sizes_contiguous(sizes)
                            : impl.set_sizes_and_strides(sizes, strides);
  fit_storage(self);
  return self;
}

// Needs a DeviceAccess.
Tensor seen_from_host(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  Tensor alias = at::from_blob(const_cast<void*>(tensor.const_data_ptr()), tensor.sizes(),
                               tensor.strides(), tensor.options().device(at::kCPU));
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

// As on a GPU, the host waits for any copy to or from it that blocks.
Tensor& copy(Tensor& self, const Tensor& from, bool non_blocking) {
  const bridge::Unobserved unobserved;
  if (self.is_cpu() != from.is_cpu() && !non_blocking && !in_stock_kernel) {
    ++gpu((self.is_cpu() ? from : self).get_device()).waits;
  }
  const emulation::DeviceAccess access;
  seen_from_host(self).copy_(seen_from_host(from));
  return self;
}

Tensor copy_and_resize(const Tensor& from, const Tensor& to) {
  return to.resize_(from.sizes()).copy_(from);
}

void run_on_copies(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string& name = op.operator_name().name;
  // The host needs their results, or their results' sizes.
  for (const char* waits : {"_local_scalar_dense", "nonzero", "equal", "unique", "bincount"}) {
    if (name.find(waits) != std::string::npos) ++gpu(current_index).waits;
  }
  const bridge::Unobserved unobserved;
  const bool outer = std::exchange(in_stock_kernel, true);
  const auto restore = c10::make_scope_exit([&] { in_stock_kernel = outer; });
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    TORCH_CHECK(!argument.isGenerator() || argument.toGenerator().device().type() == kType,
                "Expected an 'emulated' device type for generator");
  }
  at::native::cpu_fallback(op, stack);
}

// A GPU writes duplicates in any order. Here the first wins, where on the CPU the last does.
Tensor& scatter_backwards(const Tensor& self, int64_t dim, const Tensor& index,
                          const Tensor& source, Tensor& out) {
  const bridge::Unobserved unobserved;
  const bool outer = std::exchange(in_stock_kernel, true);
  const auto restore = c10::make_scope_exit([&] { in_stock_kernel = outer; });
  Tensor result = self.cpu().scatter(dim, index.cpu(), source.cpu());
  if (index.numel() > 1) {
    const Tensor used = source.cpu().narrow(dim, 0, index.size(dim));
    result = self.cpu().scatter(dim, index.cpu().flip(dim), used.flip(dim));
  }
  return out.copy_(result);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("set_.source_Storage_storage_offset", set_storage);
  library.impl("set_.source_Storage", at::native::set_);
  library.impl("set_.source_Tensor", at::native::set_tensor_);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
  library.impl("view_as_real", at::native::view_as_real);
  library.impl("view_as_complex", at::native::view_as_complex);
  library.impl("copy_", copy);
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("scatter.src_out", scatter_backwards);
  // Without a kernel of its own, a device would get a decomposition where CUDA does not.
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op.has_value() || !name.name.starts_with("aten::")) continue;
    if (op->hasKernelForDispatchKey(c10::DispatchKey::CUDA) &&
        (op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) ||
         name.name.starts_with("aten::_foreach_"))) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<run_on_copies>());
    }
  }
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_copies>());
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

// For the test of the self-test: scratch memory that all lies in one place.
class FaultyHost final : public cuda::Host {
 public:
  explicit FaultyHost(const cuda::Host& host) : host_(host), memory_(host.allocate(1 << 20)) {}
  void* stream() const override { return host_.stream(); }
  void* allocate(std::size_t /*bytes*/) const override { return memory_; }
  void release(void* /*memory*/) const override {}

 private:
  const cuda::Host& host_;
  void* memory_;
};

cuda::Backend* open(int index, const cuda::Host& host, std::string& obstacle) {
  return samebits_open_gpu(index, corrupts_memory ? *new FaultyHost(host) : host, obstacle);
}

TORCH_LIBRARY(emulated, library) {
  library.def("default_generator", [](int64_t index) {
    return at::globalContext().defaultGenerator({kType, static_cast<c10::DeviceIndex>(index)});
  });
  c10::register_privateuse1_backend("emulated");
  c10::impl::registerDeviceGuard(kType, new GuardImpl);
  c10::SetAllocator(kType, &allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  bridge::gpu_kinds().push_back({kType, c10::BackendComponent::PrivateUse1Bit, open,
                                 [](c10::DeviceIndex index) -> void* { return &streams[index]; }});
}

}  // namespace
}  // namespace samebits::test

// What the tests set and read, through ctypes.
#pragma GCC visibility push(default)
extern "C" {
using samebits::emulation::gpu;
std::int64_t emulated_launches(int index) { return gpu(index).launches; }
std::int64_t emulated_waits(int index) { return gpu(index).waits; }
void emulate_capability(int index, int capability) { gpu(index).capability = capability; }
void emulate_capture(int index, bool on) { samebits::test::streams[index].capturing = on; }
void emulate_fault(bool on) { samebits::test::corrupts_memory = on; }
}
#pragma GCC visibility pop

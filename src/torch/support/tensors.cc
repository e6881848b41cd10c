#include "torch/support/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/Parallel.h>
#include <ATen/ops/_assert_async.h>

#include <cstdlib>

#include "cpu/device.h"
#include "torch/gpu/runtime.h"

#if AT_PARALLEL_OPENMP && !defined(_OPENMP)
#error "at::parallel_for would run serially: compile with OpenMP"
#endif

namespace samebits::bridge {
namespace {

class TorchPool final : public cpu::ThreadPool {
 public:
  int threads() const override { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

  void run(int count, const std::function<void(int)>& task) const override {
    at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) task(static_cast<int>(i));
    });
  }
};

// Devices are never destroyed: an op may still be running on the last one.
std::atomic<const Device*> current_device = nullptr;

}  // namespace

const Device& device() {
  const Device* gpu = DeviceScope::gpu();
  return gpu != nullptr ? *gpu : *current_device.load(std::memory_order_acquire);
}

bool has_backend(const Tensor& tensor) {
  return tensor.is_cpu() || (tensor.is_cuda() && open_gpu(tensor.device()).backend != nullptr);
}

std::string_view select_isa() {
  static const auto* const pool = new TorchPool;
  static std::string_view selected;
  const char* wanted = std::getenv("SAMEBITS_ISA");
  const cpu::Isa isa = cpu::find_isa(wanted == nullptr ? "" : wanted);
  if (isa.name != selected) current_device = cpu::make_device(isa, *pool).release();
  return selected = isa.name;
}

std::vector<std::string_view> isa_names() {
  std::vector<std::string_view> names;
  for (const cpu::Isa& isa : cpu::available_isas()) names.push_back(isa.name);
  return names;
}

Type type_of(at::ScalarType type) {
  switch (type) {
    case at::kBool: return Type::boolean;
    case at::kByte: return Type::uint8;
    case at::kChar: return Type::int8;
    case at::kShort: return Type::int16;
    case at::kInt: return Type::int32;
    case at::kLong: return Type::int64;
    case at::kHalf: return Type::float16;
    case at::kBFloat16: return Type::bfloat16;
    case at::kFloat: return Type::float32;
    case at::kDouble: return Type::float64;
    default: throw Declined{};
  }
}

uint64_t infinity_bits(at::ScalarType type) {
  return at::isFloatingType(type) && at::elementSize(type) > 1
             ? samebits::infinity_bits(type_of(type))
             : 0;
}

Layout layout_of(const Tensor& tensor) {
  need(tensor.dim() <= kMaxRank);
  need(tensor.is_meta() || tensor.device() == DeviceScope::device());
  const at::IntArrayRef sizes = tensor.sizes();
  const at::IntArrayRef strides = tensor.strides();
  Layout layout;
  for (std::size_t d = 0; d < sizes.size(); ++d) layout.push({sizes[d], strides[d]});
  return layout;
}

Tensor allocate(const Tensor& like, at::IntArrayRef sizes, at::MemoryFormat format,
                std::optional<at::ScalarType> type) {
  const at::ScalarType chosen = type.value_or(like.scalar_type());
  // Past the dispatcher, and so past deterministic mode's filling of new memory.
  if (like.is_meta()) return at::detail::empty_meta(sizes, chosen, format);
  if (like.is_cpu()) return at::detail::empty_cpu(sizes, chosen, false, format);
  const c10::DeviceGuard guard(like.device());
  const c10::DispatchKeySet keys(c10::computeDispatchKey(chosen, at::kStrided, like.device()));
  return at::detail::empty_generic(sizes, gpu_allocator(), keys, chosen, format);
}

int wrap_dim(std::int64_t dim, const Tensor& tensor) {
  const std::int64_t rank = std::max<std::int64_t>(tensor.dim(), 1);
  need(dim >= -rank && dim < rank && rank <= kMaxRank);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

Sizes for_each_axis(const Sizes& values, int axes) {
  need(values.size() == 1 || std::ssize(values) == axes);
  // Beyond this PyTorch refuses them too, and products of two could overflow.
  for (const std::int64_t value : values) need(value >= -INT32_MAX && value <= INT32_MAX);
  return values.size() == 1 ? Sizes(axes, values[0]) : values;
}

bool is_expandable(const Tensor& tensor, at::IntArrayRef sizes) {
  const std::int64_t extra = std::ssize(sizes) - tensor.dim();
  if (extra < 0) return false;
  for (std::int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.size(d) != 1 && tensor.size(d) != sizes[extra + d]) return false;
  }
  return true;
}

bool overlaps(const Tensor& a, const Tensor& b) {
  const at::MemOverlapStatus status = at::get_overlap_status(a, b);
  return status == at::MemOverlapStatus::Full || status == at::MemOverlapStatus::Partial;
}

void need_within(const Tensor& indices, std::int64_t low, std::int64_t end) {
  if (indices.numel() == 0) return;
  // An expanded index is read once.
  Tensor distinct = indices;
  for (std::int64_t d = 0; d < indices.dim(); ++d) {
    if (indices.stride(d) == 0) distinct = distinct.narrow(d, 0, 1);
  }
  if (!distinct.is_cpu()) {
    const DeviceScope scope(distinct.device());
    return DeviceScope::gpu()->assert_within(in<std::int64_t>(distinct), low, end, nullptr);
  }
  if (!distinct.is_non_overlapping_and_dense()) distinct = distinct.contiguous();
  const auto* values = distinct.const_data_ptr<std::int64_t>();
  bool outside = false;
  for (std::int64_t i = 0, count = distinct.numel(); i < count; ++i) {
    outside |= values[i] < low || values[i] >= end;
  }
  need(!outside);
}

void need_all(const Tensor& conditions, const char* what) {
  if (conditions.is_cpu()) return need(conditions.all().item<bool>());
  at::_assert_async(conditions.all(), what);
}

}  // namespace samebits::bridge

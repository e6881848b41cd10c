#include "torch/support/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_assert_async.h>

#include <span>

#include "torch/support/result_allocator.h"

namespace samebits::bridge {

bool has_backend(const Tensor& tensor) {
  return tensor.is_cpu() || (tensor.is_cuda() && open_gpu(tensor.device()).backend != nullptr);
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
    default: decline_type(type);
  }
}

void decline_unknown_type(at::ScalarType type) { type_of(type); }

uint64_t infinity_bits(at::ScalarType type) {
  return at::isFloatingType(type) && at::elementSize(type) > 1
             ? samebits::infinity_bits(type_of(type))
             : 0;
}

Layout layout_of(const Tensor& tensor) {
  decline_unless(tensor.dim() <= kMaxRank, kRankRequirement);
  decline_unless(tensor.is_meta() || tensor.device() == DeviceScope::device(),
                 "tensors on one device");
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
  if (like.is_cpu()) {
    constexpr c10::DispatchKeySet kCpu(c10::DispatchKey::CPU);
    return at::detail::empty_generic(sizes, result_allocator(), kCpu, chosen, format);
  }
  const c10::DeviceGuard guard(like.device());
  const c10::DispatchKeySet keys(c10::computeDispatchKey(chosen, at::kStrided, like.device()));
  return at::detail::empty_generic(sizes, gpu_allocator(), keys, chosen, format);
}

int wrap_dim(std::int64_t dim, const Tensor& tensor) {
  const std::int64_t rank = std::max<std::int64_t>(tensor.dim(), 1);
  decline_unless(dim >= -rank && dim < rank, "a dimension that the tensor has");
  decline_unless(rank <= kMaxRank, kRankRequirement);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

Sizes for_each_axis(const Sizes& values, int axes) {
  decline_unless(values.size() == 1 || std::ssize(values) == axes, "one value for each axis");
  // Beyond this PyTorch refuses them too, and products of two could overflow.
  for (const std::int64_t value : values) {
    decline_unless(value >= -INT32_MAX && value <= INT32_MAX, "sizes below 2^31");
  }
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

void decline_if_expanded(const Tensor& written) {
  decline_unless(at::has_internal_overlap(written) != at::MemOverlap::Yes,
                 "a destination that does not overlap itself");
}

void check_index_range(const Tensor& indices, std::int64_t low, std::int64_t end) {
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
  // Less `low`, a smaller index wraps round to a huge one.
  std::uint64_t farthest = 0;
#pragma GCC unroll 4
  for (const std::int64_t value : std::span(values, distinct.numel())) {
    farthest = std::max(farthest, static_cast<std::uint64_t>(value) - low);
  }
  decline_unless(low < end && farthest < static_cast<std::uint64_t>(end) - low, "indices in range");
}

void check_all(const Tensor& conditions, const char* what) {
  if (!conditions.is_cpu()) return at::_assert_async(conditions.all(), what);
  if (!conditions.all().item<bool>()) decline(c10::str("other values (", what, ")"));
}

}  // namespace samebits::bridge

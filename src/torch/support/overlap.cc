#include "torch/support/overlap.h"

#include <ATen/MemoryOverlap.h>

#include <algorithm>

#include "torch/support/floating.h"

namespace samebits::bridge {
namespace {

using Axes = c10::SmallVector<Layout::Dim, kMaxRank>;

bool has_plain_elements(const Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides() && tensor.numel() > 0;
}

// Raw, since a tensor without memory has a null address and throws if it is asked for it.
std::intptr_t storage_address(const Tensor& tensor) {
  c10::StorageImpl* storage = tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
  if (storage == nullptr) return 0;
  return reinterpret_cast<std::intptr_t>(storage->_mutable_data_ptr_no_checks().get());
}

// Two storages can share memory too, as when both come from one NumPy array.
bool storages_meet(const Tensor& a, const Tensor& b) {
  const std::intptr_t first = storage_address(a);
  const std::intptr_t second = storage_address(b);
  if (first == 0 || second == 0) return false;
  const c10::Storage& lower = (first < second ? a : b).unsafeGetTensorImpl()->unsafe_storage();
  return static_cast<std::size_t>(std::abs(second - first)) < lower.nbytes();
}

std::intptr_t first_address(const Tensor& tensor) {
  return storage_address(tensor) + tensor.storage_offset() * tensor.element_size();
}

// The dimensions that move through memory, with the longest stride first.
Axes axes_of(const Tensor& tensor) {
  Axes axes;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.size(d) > 1 && tensor.stride(d) > 0) {
      axes.push_back({tensor.size(d), tensor.stride(d)});
    }
  }
  std::sort(axes.begin(), axes.end(), [](auto a, auto b) { return a.stride > b.stride; });
  return axes;
}

// The offset of the last element.
int64_t reach_of(c10::ArrayRef<Layout::Dim> axes) {
  int64_t reach = 0;
  for (const Layout::Dim& axis : axes) reach += (axis.size - 1) * axis.stride;
  return reach;
}

int64_t span_in_bytes(const Tensor& tensor) {
  return (reach_of(axes_of(tensor)) + 1) * tensor.element_size();
}

// Whether a and b may share an element, where b starts `offset` elements after a. It tells apart
// slices of one tensor, such as the halves of its rows.
bool may_meet(c10::ArrayRef<Layout::Dim> a, c10::ArrayRef<Layout::Dim> b, int64_t offset) {
  if (offset > reach_of(a) || -offset > reach_of(b)) return false;
  if (a.empty() && b.empty()) return true;
  const int64_t stride = std::max(a.empty() ? 0 : a[0].stride, b.empty() ? 0 : b[0].stride);
  const auto take_steps = [&](c10::ArrayRef<Layout::Dim>& axes) -> int64_t {
    if (axes.empty() || axes[0].stride != stride) return 0;
    const int64_t steps = axes[0].size - 1;
    axes = axes.slice(1);
    return steps;
  };
  const int64_t a_steps = take_steps(a);
  const int64_t b_steps = take_steps(b);
  if (reach_of(a) >= stride || reach_of(b) >= stride) return true;
  // The inner dimensions span less than a stride, so only the nearest steps can meet.
  const int64_t nearest = offset / stride;
  for (int64_t steps = std::max(nearest - 1, -b_steps); steps <= lesser(nearest + 1, a_steps);
       ++steps) {
    if (may_meet(a, b, offset - steps * stride)) return true;
  }
  return false;
}

}  // namespace

Overlap overlap_of(const Tensor& written, const Tensor& input) {
  if (!storages_meet(written, input) || !has_plain_elements(written) ||
      !has_plain_elements(input) || written.device() != input.device()) {
    return Overlap::none;
  }
  if (overlaps(written, input)) return Overlap::noticed;
  const std::intptr_t offset = first_address(input) - first_address(written);
  if (offset >= span_in_bytes(written) || -offset >= span_in_bytes(input)) return Overlap::none;
  const int64_t bytes = written.element_size();
  if (input.element_size() != bytes || offset % bytes != 0) return Overlap::unnoticed;
  if (offset == 0 && written.sizes() == input.sizes() && written.strides() == input.strides()) {
    return Overlap::same_view;
  }
  return may_meet(axes_of(written), axes_of(input), offset / bytes) ? Overlap::unnoticed
                                                                    : Overlap::none;
}

bool may_overlap_itself(const Tensor& tensor) {
  if (tensor.is_non_overlapping_and_dense()) return false;
  const Axes axes = axes_of(tensor);
  for (std::size_t d = 0; d < axes.size(); ++d) {
    if (reach_of(c10::ArrayRef<Layout::Dim>(axes).slice(d + 1)) >= axes[d].stride) return true;
  }
  return false;
}

void assign_in_order(const Tensor& to, const Tensor& from) {
  Tensor offsets = to.new_zeros({}, at::kLong);
  for (int64_t d = 0; d < to.dim(); ++d) {
    offsets = offsets.unsqueeze(-1).add(count_up(to, to.size(d)), to.stride(d));
  }
  to.as_strided({reach_of(axes_of(to)) + 1}, {1}).scatter_(0, offsets.flatten(), from.flatten());
}

}  // namespace samebits::bridge

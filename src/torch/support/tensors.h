// Between PyTorch's tensors and the core's views.
#pragma once

#include "samebits/samebits.h"
#include "spec/device.h"
#include "spec/element_type.h"
#include "torch/support/call.h"
#include "torch/support/device_scope.h"

namespace samebits::bridge {

// Whether samebits has kernels for the tensor's device.
bool has_backend(const Tensor& tensor);

// Declines a type that the core lacks.
Type type_of(at::ScalarType type);
void decline_unknown_type(at::ScalarType type);

// Zero for all but the four usual floating-point types.
uint64_t infinity_bits(at::ScalarType type);

static_assert(kMaxRank == 8);
inline constexpr const char* kRankRequirement = "at most 8 dimensions";

// Declines too many dimensions, and a tensor that is not on the current op's device.
Layout layout_of(const Tensor& tensor);

// An undefined tensor gives a null view.
template <class T = float>
View<const T> in(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {static_cast<const T*>(tensor.const_data_ptr()), layout_of(tensor)};
}

template <class T = float>
View<T> out(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {static_cast<T*>(tensor.mutable_data_ptr()), layout_of(tensor)};
}

// A [sample, channel, axes...] or unbatched [channel, axes...] tensor with five dimensions.
template <class T>
View<T> as_volume(const View<T>& view, int axes) {
  const Layout& layout = view.layout;
  View<T> volume{view.data, {}};
  if (layout.rank == axes + 1) volume.layout.push({1, 0});
  for (int d = 0; d < layout.rank - axes; ++d) volume.layout.push(layout[d]);
  for (int axis = axes; axis < 3; ++axis) volume.layout.push({1, 0});
  for (int d = layout.rank - axes; d < layout.rank; ++d) volume.layout.push(layout[d]);
  return volume;
}

// An uninitialised tensor on the device of `like`, and of its type unless another is given.
Tensor allocate(const Tensor& like, at::IntArrayRef sizes,
                at::MemoryFormat format = at::MemoryFormat::Contiguous,
                std::optional<at::ScalarType> type = {});

inline Tensor contiguous_if_defined(const Tensor& tensor) {
  return tensor.defined() ? tensor.contiguous() : tensor;
}

// Declines a dimension out of range. A scalar counts as having one.
int wrap_dim(std::int64_t dim, const Tensor& tensor);

// One value for each of `axes`, from a list of that length or of one.
Sizes for_each_axis(const Sizes& values, int axes);

bool is_expandable(const Tensor& tensor, at::IntArrayRef sizes);
bool overlaps(const Tensor& a, const Tensor& b);

inline void check_gradient_shape(const Tensor& gradient, at::IntArrayRef output_sizes) {
  decline_unless(gradient.sizes() == output_sizes, "a gradient of the output's shape");
}

// PyTorch refuses to write to a tensor whose elements share an address.
void decline_if_expanded(const Tensor& written);

// Checks on values. The CPU declines, so that PyTorch raises its error. A GPU asserts on the
// device, as PyTorch does, and the host does not wait for it.
// Every element of an int64 tensor must lie in [low, end).
void check_index_range(const Tensor& indices, std::int64_t low, std::int64_t end);
// Every element of a bool tensor must be true. `what` is the assertion's message.
void check_all(const Tensor& conditions, const char* what);

}  // namespace samebits::bridge

// What kernels share that serve float32 and float64 alike.
#pragma once

#include "spec/for_each.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {

inline bool is_16_bit(at::ScalarType type) { return type == at::kHalf || type == at::kBFloat16; }

inline at::ScalarType compute_type(at::ScalarType floating) {
  return floating == at::kDouble ? at::kDouble : at::kFloat;
}

inline void decline_unless_floating(const Tensor& tensor) {
  decline_type_unless(tensor.is_floating_point(), tensor.scalar_type());
}

inline void decline_unless_type(const Tensor& tensor, at::ScalarType type) {
  decline_type_unless(tensor.scalar_type() == type, tensor.scalar_type());
}

// Declines all but the four floating-point types.
inline const Tensor& checked_floating(const Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  decline_type_unless(type == at::kFloat || type == at::kDouble || is_16_bit(type), type);
  return tensor;
}

// The same, in the type that it is computed in.
inline Tensor widened(const Tensor& tensor) {
  return is_16_bit(checked_floating(tensor).scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

// Calls `body` with a zero of the tensor's type, or of float32 for a 16-bit one.
template <class Body>
auto with_real_type(const Tensor& tensor, Body body) {
  if (tensor.scalar_type() == at::kDouble) return body(0.0);
  return body(0.0F);
}

// The same for all four floating-point types.
template <class Body>
auto with_floating_type(const Tensor& tensor, Body body) {
  if (tensor.scalar_type() == at::kHalf) return body(Float16{});
  if (tensor.scalar_type() == at::kBFloat16) return body(BFloat16{});
  return with_real_type(tensor, body);
}

inline Tensor allocate_as(const Tensor& like, at::IntArrayRef sizes, at::ScalarType type) {
  return allocate(like, sizes, at::MemoryFormat::Contiguous, type);
}

// These are on the device of `like`. The first is 0, 1, ... in int64.
Tensor count_up(const Tensor& like, int64_t count);
Tensor upload(const Tensor& like, at::IntArrayRef values);
Tensor upload(const Tensor& like, at::ArrayRef<double> values);

inline Tensor at_least_1d(const Tensor& tensor) {
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

// Declines a call whose destination overlaps `other`.
inline void decline_if_overlapping(const Call& call, const Tensor& other) {
  decline_unless(!call.destination().defined() || !overlaps(call.destination(), other),
                 "a destination apart from its inputs");
}

// Joins part(first, count) over runs of `rows` along `dim`, to bound the memory of a part that
// takes `elements_each` for a row.
Tensor in_parts(int64_t rows, int64_t elements_each, int64_t dim,
                const std::function<Tensor(int64_t, int64_t)>& part);

}  // namespace samebits::bridge

// Complex tensors as pairs of real ones. complex64 and complex128 have kernels.
#pragma once

#include <ATen/ExpandUtils.h>
#include <ATen/ops/view_as_real.h>

#include "torch/support/floating.h"

namespace samebits::bridge {

inline at::ScalarType checked_complex(at::ScalarType type) {
  decline_type_unless(type == at::kComplexFloat || type == at::kComplexDouble, type);
  return type;
}

// A view with a last dimension of 2.
inline Tensor parts_of(const Tensor& z) {
  checked_complex(z.scalar_type());
  return at::view_as_real(z);
}

inline Tensor real_of(const Tensor& z) { return parts_of(z).select(-1, 0); }
inline Tensor imaginary_of(const Tensor& z) { return parts_of(z).select(-1, 1); }

// The parts are broadcast, and rounded to the type.
inline Tensor joined(const Tensor& real, const Tensor& imaginary, at::ScalarType type) {
  Tensor z = allocate_as(real, at::infer_size_dimvector(real.sizes(), imaginary.sizes()), type);
  real_of(z).copy_(real);
  imaginary_of(z).copy_(imaginary);
  return z;
}

// A new tensor, and no view, whose parts are these.
inline Tensor from_parts(const Tensor& parts) {
  Tensor z = allocate_as(parts, parts.sizes().slice(0, parts.dim() - 1),
                         at::toComplexType(parts.scalar_type()));
  parts_of(z).copy_(parts);
  return z;
}

}  // namespace samebits::bridge

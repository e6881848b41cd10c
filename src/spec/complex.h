// The product of complex numbers, as a body for `for_each`. Other complex ops are composed from
// real ones, in torch/ops/complex_*.cc.
#pragma once

#include "spec/scalar.h"

namespace samebits {

// Over contiguous elements, each a real part and then an imaginary one. Nothing is fused, so that
// the product commutes, and z * conj(z) is real.
template <class T>
struct ComplexProduct {
  const T* a;
  const T* b;
  int64_t b_step;  // 2, or 0 to repeat one number
  T* out;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    const T a_real = a[2 * i], a_imaginary = a[2 * i + 1];
    const T b_real = b[b_step * i], b_imaginary = b[b_step * i + 1];
    out[2 * i] = product(a_real, b_real) - product(a_imaginary, b_imaginary);
    out[2 * i + 1] = product(a_real, b_imaginary) + product(a_imaginary, b_real);
  }

  // GCC 12.2 recognises a complex product of plain `*`, and fuses it despite -ffp-contract=off.
  static SAMEBITS_INLINE T product(T x, T y) { return spec::fma(x, y, -T(0)); }
};

}  // namespace samebits

// Batched matrix multiplication (GEMM). Each output is a chain sum of fused multiply-adds.
#pragma once

#include "spec/element_type.h"
#include "spec/layout.h"
#include "spec/sums.h"

namespace samebits {

// out[batch, m, n] = a[batch, m, k] b[batch, k, n] * scale + bias. The optional bias has out's
// sizes. 16-bit elements are computed in float32, and each output is rounded once.
template <class S>
struct MatmulArgs {
  Input<S> a;
  Input<S> b;
  Output<S> out;
  Input<S> bias = {};
  Compute<S> scale = 1;
};

namespace spec {

template <class S>
SAMEBITS_INLINE S matmul_element(const MatmulArgs<S>& args, int64_t batch, int64_t i, int64_t j) {
  using T = Compute<S>;
  ChainSum<T> sum;
  for (int64_t k = 0; k < args.a.size(2); ++k) {
    sum.add_product(widen<T>(args.a(batch, i, k)), widen<T>(args.b(batch, k, j)));
  }
  const T scaled = sum.total() * args.scale;
  return narrow<S>(args.bias.data == nullptr ? scaled : scaled + widen<T>(args.bias(batch, i, j)));
}

}  // namespace spec
}  // namespace samebits

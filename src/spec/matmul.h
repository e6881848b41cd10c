// The batched matrix product.
#pragma once

#include "spec/layout.h"
#include "spec/sums.h"

namespace samebits {

// out[batch, m, n] = a[batch, m, k] b[batch, k, n] * scale + bias. The optional bias has out's
// sizes.
struct MatmulArgs {
  Input a;
  Input b;
  Output out;
  Input bias = {};
  float scale = 1;
};

namespace spec {

SAMEBITS_INLINE float matmul_element(const MatmulArgs& args, int64_t batch, int64_t i, int64_t j) {
  ChainSum sum;
  for (int64_t k = 0; k < args.a.size(2); ++k) {
    sum.add_product(args.a(batch, i, k), args.b(batch, k, j));
  }
  const float scaled = sum.total() * args.scale;
  return args.bias.data == nullptr ? scaled : scaled + args.bias(batch, i, j);
}

}  // namespace spec
}  // namespace samebits

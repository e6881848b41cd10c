// The batched matrix product.
#pragma once

#include "spec/layout.h"
#include "spec/sums.h"

namespace samebits {

// A b whose rows are at most this long, and follow each other, is multiplied without being copied.
inline constexpr int64_t kPanelColumns = 64;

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

template <class Args>
SAMEBITS_INLINE auto matmul_element(const Args& args, int64_t batch, int64_t i, int64_t j) {
  using T = decltype(args.scale);
  Chain<Addition<T>> sum;
  for (int64_t k = 0; k < args.a.size(2); ++k) {
    sum.add_product(args.a(batch, i, k), args.b(batch, k, j));
  }
  const T scaled = sum.total() * args.scale;
  return args.bias.data == nullptr ? scaled : scaled + args.bias(batch, i, j);
}

}  // namespace spec

// The same in float64, as a body for `for_each` over the outputs.
struct Float64Matmul {
  View<const double> a;
  View<const double> b;
  View<double> out;
  View<const double> bias = {};
  double scale = 1;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t j = element % out.size(2);
    const int64_t i = element / out.size(2) % out.size(1);
    const int64_t batch = element / out.size(2) / out.size(1);
    out(batch, i, j) = spec::matmul_element(*this, batch, i, j);
  }
};

}  // namespace samebits

// Softmax, its logarithm and their gradients, over contiguous rows.
#pragma once

#include "spec/map.h"
#include "spec/sums.h"

namespace samebits {

// With `gradient` null, `x` is the input. Otherwise it is the forward pass's result.
struct SoftmaxArgs {
  bool logarithm;
  int64_t rows;
  int64_t length;
  const float* x;
  const float* gradient;
  float* out;
};

namespace spec {

SAMEBITS_INLINE void softmax_row(const SoftmaxArgs& args, int64_t row) {
  const int64_t n = args.length;
  const float* x = args.x + row * n;
  float* out = args.out + row * n;
  float top = -kInfinity;
  for (int64_t i = 0; i < n; ++i) top = maximum(top, x[i]);
  top += 0.0F;
  const float sum = lane_sum(n, [&](float lane, int64_t i) { return lane + exp(x[i] - top); });
  const float log_sum = log(sum);
  for (int64_t i = 0; i < n; ++i) {
    out[i] = args.logarithm ? (x[i] - top) - log_sum : exp(x[i] - top) / sum;
  }
}

SAMEBITS_INLINE void softmax_gradient_row(const SoftmaxArgs& args, int64_t row) {
  const int64_t n = args.length;
  const float* y = args.x + row * n;
  const float* g = args.gradient + row * n;
  float* out = args.out + row * n;
  const float sum = lane_sum(n, [&](float lane, int64_t i) {
    return args.logarithm ? lane + g[i] : fma(g[i], y[i], lane);
  });
  for (int64_t i = 0; i < n; ++i) {
    out[i] = args.logarithm ? fma(-exp(y[i]), sum, g[i]) : y[i] * (g[i] - sum);
  }
}

}  // namespace spec
}  // namespace samebits

// Softmax, its logarithm and their gradients, over contiguous rows.
#pragma once

#include "spec/map.h"
#include "spec/sums.h"

namespace samebits {

// With `gradient` null, `x` is the input. Otherwise it is the forward pass's result.
template <class T>
struct SoftmaxArgs {
  // Numerics 1 defines float64's softmax by separate ops. So it rounds each product before adding
  // it, and its maximum can be -0.
  static constexpr bool kFused = !std::is_same_v<T, double>;

  bool logarithm;
  int64_t rows;
  int64_t length;
  const T* x;
  const T* gradient;
  T* out;
};

// The same along the middle dimension of [rows, length, columns].
template <class T>
struct ColumnSoftmaxArgs {
  SoftmaxArgs<T> softmax;
  int64_t columns;
};

namespace spec {

template <class T>
SAMEBITS_INLINE T softmax_shift(T row_maximum) {
  return SoftmaxArgs<T>::kFused ? row_maximum + T(0) : row_maximum;
}

template <class T>
SAMEBITS_INLINE T softmax_multiply_add(T a, T b, T c) {
  return SoftmaxArgs<T>::kFused ? fma(a, b, c) : a * b + c;
}

template <class T>
SAMEBITS_INLINE void softmax_row(const SoftmaxArgs<T>& args, int64_t row) {
  const int64_t n = args.length;
  const T* x = args.x + row * n;
  T* out = args.out + row * n;
  T top = -kInfinity;
  for (int64_t i = 0; i < n; ++i) top = maximum(top, x[i]);
  top = softmax_shift(top);
  const T sum = lane_sum<T>(n, [&](T lane, int64_t i) { return lane + exp(x[i] - top); });
  const T log_sum = log(sum);
  for (int64_t i = 0; i < n; ++i) {
    out[i] = args.logarithm ? (x[i] - top) - log_sum : exp(x[i] - top) / sum;
  }
}

template <class T>
SAMEBITS_INLINE void softmax_gradient_row(const SoftmaxArgs<T>& args, int64_t row) {
  const int64_t n = args.length;
  const T* y = args.x + row * n;
  const T* g = args.gradient + row * n;
  T* out = args.out + row * n;
  const T sum = lane_sum<T>(n, [&](T lane, int64_t i) {
    return args.logarithm ? lane + g[i] : softmax_multiply_add(g[i], y[i], lane);
  });
  for (int64_t i = 0; i < n; ++i) {
    out[i] = args.logarithm ? softmax_multiply_add(-exp(y[i]), sum, g[i]) : y[i] * (g[i] - sum);
  }
}

}  // namespace spec
}  // namespace samebits

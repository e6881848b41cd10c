// One row of a layer norm, or of its gradients, while it is in the nearest cache.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

SAMEBITS_INLINE Floats load_or(const float* optional, int64_t i, int64_t n, float absent) {
  return optional == nullptr ? absent : load(optional + i, n - i);
}

}  // namespace

void layer_norm_row(const LayerNormArgs& args, int64_t row) {
  const NormRows& norm = args.norm;
  const int64_t n = norm.length;
  const float* x = norm.x + row * n;
  const float mean = sum_adjacent(Term::value, x, x, n) / static_cast<float>(n);
  const double squares = sum_adjacent(Term::square, x, x, n, mean);
  const auto rstd =
      static_cast<float>(spec::inverse_deviation(squares, static_cast<double>(n), args.epsilon));
  norm.mean[row] = mean;
  norm.rstd[row] = rstd;
  const float* weight = norm.weight;
  const float* bias = args.bias;
  float* out = args.out + row * n;
  for (int64_t i = 0; i < n; i += kLanes) {
    const auto y = normalize<Floats>(load(x + i, n - i), mean, rstd, load_or(weight, i, n, 1),
                                     load_or(bias, i, n, 0));
    store(out + i, y, n - i);
  }
}

void layer_norm_gradient_row(const LayerNormGradientArgs& args, int64_t row, float* lanes) {
  const NormRows& norm = args.norm;
  const int64_t n = norm.length;
  const float* x = norm.x + row * n;
  const float* g = args.d_out + row * n;
  const float mean = norm.mean[row];
  const float rstd = norm.rstd[row];
  const int64_t next = kSumLanes * n;
  for (int64_t i = 0; i < n; i += kLanes) {
    __builtin_prefetch(x + i + next, 0, 2);
    __builtin_prefetch(g + i + next, 0, 2);
    const Floats gradient = load(g + i, n - i);
    const auto standard = standardize<Floats>(load(x + i, n - i), mean, rstd);
    store(lanes + i, fma(standard, gradient, load(lanes + i, n - i)), n - i);
    store(lanes + n + i, load(lanes + n + i, n - i) + gradient, n - i);
  }
  if (args.d_x == nullptr) return;
  float* out = args.d_x + row * n;
  if (const float* weight = norm.weight; weight != nullptr) {
    for (int64_t i = 0; i < n; i += kLanes) {
      __builtin_prefetch(out + i + next, 0, 2);
      store(out + i, load(g + i, n - i) * load(weight + i, n - i), n - i);
    }
    g = out;
  }
  const auto count = static_cast<float>(n);
  const float mean_g = sum_adjacent(Term::value, g, g, n) / count;
  const float slope = spec::norm_slope(sum_adjacent(Term::product, x, g, n, mean), rstd, count);
  for (int64_t i = 0; i < n; i += kLanes) {
    const auto d_x =
        norm_gradient<Floats>(load(g + i, n - i), load(x + i, n - i), mean, mean_g, slope, rstd);
    store(out + i, d_x, n - i);
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

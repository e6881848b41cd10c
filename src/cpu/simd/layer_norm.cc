// The inner loops of cpu/norm.cc: one row of a layer norm, or of its gradients. The row stays in
// the L1 cache from its statistics to its output.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

template <class T>
SAMEBITS_INLINE Vector<T> load_or(const T* optional, int64_t i, int64_t n,
                                  std::type_identity_t<T> absent) {
  return optional == nullptr ? absent : load(optional + i, n - i);
}

}  // namespace

template <class T>
void layer_norm_row(const LayerNormArgs<T>& args) {
  const NormRow<T>& norm = args.norm;
  const int64_t n = norm.length;
  const T* x = norm.x;
  const T mean = sum_adjacent(Term::value, x, x, n) / static_cast<T>(n);
  const double squares = sum_adjacent(Term::square, x, x, n, mean);
  const auto rstd =
      static_cast<T>(spec::inverse_deviation(squares, static_cast<double>(n), args.epsilon));
  *norm.mean = mean;
  *norm.rstd = rstd;
  const T* weight = norm.weight;
  const T* bias = args.bias;
  T* out = args.out;
  for (int64_t i = 0; i < n; i += kLanes<T>) {
    const auto y = normalize<Vector<T>>(load(x + i, n - i), mean, rstd, load_or(weight, i, n, 1),
                                        load_or(bias, i, n, 0));
    store(out + i, y, n - i);
  }
}

template <class T>
void layer_norm_gradient_row(const LayerNormGradientArgs<T>& args) {
  const NormRow<T>& norm = args.norm;
  const int64_t n = norm.length;
  const T* x = norm.x;
  const T* g = args.d_out;
  const T mean = *norm.mean;
  const T rstd = *norm.rstd;
  T* lanes = args.lanes;
  const int64_t next = kSumLanes * n;
  for (int64_t i = 0; i < n; i += kLanes<T>) {
    __builtin_prefetch(x + i + next, 0, 2);
    __builtin_prefetch(g + i + next, 0, 2);
    const Vector<T> gradient = load(g + i, n - i);
    const auto standard = standardize<Vector<T>>(load(x + i, n - i), mean, rstd);
    store(lanes + i, fma(standard, gradient, load(lanes + i, n - i)), n - i);
    store(lanes + n + i, load(lanes + n + i, n - i) + gradient, n - i);
  }
  if (args.d_x == nullptr) return;
  T* out = args.d_x;
  if (const T* weight = norm.weight; weight != nullptr) {
    for (int64_t i = 0; i < n; i += kLanes<T>) {
      __builtin_prefetch(out + i + next, 0, 2);
      store(out + i, load(g + i, n - i) * load(weight + i, n - i), n - i);
    }
    g = out;
  }
  const auto count = static_cast<T>(n);
  const T mean_g = sum_adjacent(Term::value, g, g, n) / count;
  const T slope = spec::norm_slope(sum_adjacent(Term::product, x, g, n, mean), rstd, count);
  for (int64_t i = 0; i < n; i += kLanes<T>) {
    const auto d_x =
        norm_gradient<Vector<T>>(load(g + i, n - i), load(x + i, n - i), mean, mean_g, slope, rstd);
    store(out + i, d_x, n - i);
  }
}

SAMEBITS_INSTANTIATE(layer_norm_row)
SAMEBITS_INSTANTIATE(layer_norm_gradient_row)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

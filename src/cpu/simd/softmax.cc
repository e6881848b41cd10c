// The inner loops of cpu/softmax.cc and cpu/attention.cc: one row of a softmax or of its gradient.
// Attention runs them between its GEMMs, with its bias and dropout.
#include <algorithm>
#include <numeric>

#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// The largest element, or NaN if there is one. A zero is positive.
template <class T>
T row_maximum(const T* x, int64_t count) {
  Vector<T> tops = -T(kInfinity);
  Mask<T> nans = first_lanes<T>(0);
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const Vector<T> value = i + kLanes<T> <= count ? load(x + i)
                                                   : select(first_lanes<T>(count - i),
                                                            load(x + i, count - i), -kInfinity);
    tops = select(value > tops, value, tops);
    nans = nans || is_nan(value);
  }
  return any(nans) ? T(kNan) : largest_lane(tops) + T(0);
}

template <class T>
SAMEBITS_INLINE void exponentiate(const T* x, T top, int64_t count, T* out) {
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    store(out + i, exp(load(x + i, count - i) - top), count - i);
  }
}

// The units of spec::weight_units, counted in two halves so that each fits a lane.
uint64_t count_units(const float* weights, int64_t count) {
  constexpr int kHalfBits = 20;
  constexpr float kHalf = 1 << kHalfBits;
  static_assert(kHalf * kHalf == spec::kWeightUnits);
  constexpr int64_t kBlock = kLanes<float> << (30 - kHalfBits);
  uint64_t units = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    Ints highs = 0, lows = 0;
    for (int64_t i = first, end = lesser(first + kBlock, count); i < end; i += kLanes<float>) {
      const Floats scaled = load(weights + i, end - i) * kHalf;
      const Ints high = to_int(scaled);
      highs = highs + high;
      lows = lows + to_int((scaled - to_float(high)) * kHalf);
    }
    units += (sum_of_lanes(highs) << kHalfBits) + sum_of_lanes(lows);
  }
  return units;
}

template <class T>
T sum_weights(AttentionOrder order, const T* weights, int64_t count, T top) {
  if (order == AttentionOrder::by_position)
    return sum_adjacent(Term::value, weights, weights, count);
  if constexpr (std::is_same_v<T, float>) {
    return spec::sum_of_units(top < kInfinity ? count_units(weights, count) : 0, top);
  } else {
    return spec::weight_sum(order, weights, count, top);
  }
}

template <class T>
void softmax_gradient(bool logarithm, const T* y, const T* g, int64_t n, T* out) {
  constexpr bool kFused = SoftmaxArgs<T>::kFused;
  const bool rounds_products = !logarithm && !kFused;
  for (int64_t i = 0; rounds_products && i < n; i += kLanes<T>) {
    store(out + i, load(g + i, n - i) * load(y + i, n - i), n - i);
  }
  const Vector<T> sum = sum_adjacent(logarithm || !kFused ? Term::value : Term::product,
                                     rounds_products ? out : g, y, n);
  for (int64_t i = 0; i < n; i += kLanes<T>) {
    const Vector<T> result = load(y + i, n - i);
    const Vector<T> gradient = load(g + i, n - i);
    if (logarithm) {
      const Vector<T> p = exp(result);
      store(out + i, kFused ? fma(-p, sum, gradient) : gradient - p * sum, n - i);
    } else {
      store(out + i, result * (gradient - sum), n - i);
    }
  }
}

}  // namespace

template <class T>
void softmax_row(const SoftmaxArgs<T>& args, int64_t row) {
  const int64_t n = args.length;
  const bool logarithm = args.logarithm;
  const T* x = args.x + row * n;
  T* out = args.out + row * n;
  if (args.gradient != nullptr) {
    return softmax_gradient(logarithm, x, args.gradient + row * n, n, out);
  }
  T top = row_maximum(x, n);
  if (!SoftmaxArgs<T>::kFused && top == 0) {
    top = std::accumulate(x, x + n, x[0], [](T a, T b) { return spec::maximum(a, b); });
  }
  exponentiate(x, top, n, out);
  const T sum = sum_adjacent(Term::value, out, out, n);
  const T log_sum = logarithm ? spec::log(sum) : sum;
  for (int64_t i = 0; i < n; i += kLanes<T>) {
    store(out + i, logarithm ? (load(x + i, n - i) - top) - log_sum : load(out + i, n - i) / sum,
          n - i);
  }
}

template <class T>
void attention_row(const ScoreRow<T>& row) {
  T* scores = row.scores;
  int64_t n = row.visible;
  const Vector<T> limit = row.exclusion_limit;
  for (int64_t i = 0; row.bias != nullptr && i < n; i += kLanes<T>) {
    const Vector<T> bias = load(row.bias + i, n - i);
    store(scores + i, select(bias <= limit, -T(kInfinity), load(scores + i, n - i) + bias), n - i);
  }
  const T top = row_maximum(scores, n);
  if (top == -kInfinity) n = 0;
  row.statistics[0] = top;
  exponentiate(scores, top, n, scores);
  row.statistics[1] = sum_weights(row.order, scores, n, top);
  for (int64_t i = 0; row.factors != nullptr && i < n; i += kLanes<T>) {
    store(scores + i, load(scores + i, n - i) * load(row.factors + i, n - i), n - i);
  }
  std::fill(scores + n, scores + row.length, T(0));
}

template <class T>
void attention_gradient_row(const ScoreRow<T>& row, T* gradients, T expected) {
  const T top = row.statistics[0];
  const T sum = row.statistics[1];
  const int64_t n = top == -kInfinity ? 0 : row.visible;
  const Vector<T> limit = row.exclusion_limit;
  for (int64_t i = 0; i < n; i += kLanes<T>) {
    const Vector<T> bias = row.bias == nullptr ? T(0) : load(row.bias + i, n - i);
    const Vector<T> factor = row.factors == nullptr ? T(1) : load(row.factors + i, n - i);
    const Vector<T> p = exp((load(row.scores + i, n - i) + bias) - top) / sum;
    const Vector<T> gradient = p * (load(gradients + i, n - i) * factor - expected);
    store(row.scores + i, select(bias <= limit, T(0), p * factor), n - i);
    store(gradients + i, select(bias <= limit, T(0), gradient), n - i);
  }
  std::fill(row.scores + n, row.scores + row.length, T(0));
  std::fill(gradients + n, gradients + row.length, T(0));
}

template <class T>
bool are_finite(const T* first_row, int64_t stride, int64_t rows, int64_t columns) {
  // x + -x is +0, with no bit set, unless x is an infinity or a NaN.
  Vector<T> bits = T(0);
  for (int64_t r = 0; r < rows; ++r) {
    const T* row = first_row + r * stride;
    for (int64_t i = 0; i < columns; i += kLanes<T>) {
      const Vector<T> x = load(row + i, columns - i);
      bits = bitwise_or(bits, x + -x);
    }
  }
  return !any(is_nan(bits));
}

SAMEBITS_INSTANTIATE(softmax_row)
SAMEBITS_INSTANTIATE(attention_row)
SAMEBITS_INSTANTIATE(attention_gradient_row)
SAMEBITS_INSTANTIATE(are_finite)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

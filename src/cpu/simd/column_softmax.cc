// The inner loop of cpu/softmax.cc for a dimension that is not the last: each lane takes a column.
#include "cpu/simd/lane_sums.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// Up to a vector of adjacent columns, of which each array has `length` rows.
template <class T>
struct ColumnStrip {
  int64_t length;
  int64_t stride;
  int64_t width;

  SAMEBITS_INLINE void read(const T* from, Vector<T>* values) const {
    for (int64_t i = 0; i < length; ++i) values[i] = load(from + i * stride, width);
  }
  SAMEBITS_INLINE void write(T* to, int64_t i, Vector<T> value) const {
    store(to + i * stride, value, width);
  }
};

template <class T>
struct ProductTerms {
  const Vector<T>* values;
  const Vector<T>* factors;

  SAMEBITS_INLINE Vector<T> add(Vector<T> lane, int64_t i) const {
    return SoftmaxArgs<T>::kFused ? fma(values[i], factors[i], lane)
                                  : values[i] * factors[i] + lane;
  }
};

template <class T>
void forward_columns(const ColumnStrip<T> strip, bool logarithm, const T* from, T* out) {
  Vector<T> x[kLongestSoftmaxColumn];
  Vector<T> powers[kLongestSoftmaxColumn];
  strip.read(from, x);
  Vector<T> top = -T(kInfinity);
  for (int64_t i = 0; i < strip.length; ++i) top = maximum(top, x[i]);
  if (SoftmaxArgs<T>::kFused) top = top + T(0);
  for (int64_t i = 0; i < strip.length; ++i) powers[i] = exp(x[i] - top);
  const Vector<T> sum = lane_sums<T>(strip.length, StoredTerms<T>{powers});
  const Vector<T> log_sum = logarithm ? log(sum) : sum;
  for (int64_t i = 0; i < strip.length; ++i) {
    strip.write(out, i, logarithm ? (x[i] - top) - log_sum : powers[i] / sum);
  }
}

template <class T>
void gradient_columns(const ColumnStrip<T> strip, bool logarithm, const T* results,
                      const T* gradients, T* out) {
  Vector<T> y[kLongestSoftmaxColumn];
  Vector<T> g[kLongestSoftmaxColumn];
  strip.read(results, y);
  strip.read(gradients, g);
  const Vector<T> sum = logarithm ? lane_sums<T>(strip.length, StoredTerms<T>{g})
                                  : lane_sums<T>(strip.length, ProductTerms<T>{g, y});
  for (int64_t i = 0; i < strip.length; ++i) {
    if (logarithm) {
      const Vector<T> p = exp(y[i]);
      strip.write(out, i, SoftmaxArgs<T>::kFused ? fma(-p, sum, g[i]) : g[i] - p * sum);
    } else {
      strip.write(out, i, y[i] * (g[i] - sum));
    }
  }
}

}  // namespace

template <class T>
void softmax_columns(const ColumnSoftmaxArgs<T>& args, int64_t row, int64_t column) {
  const SoftmaxArgs<T>& softmax = args.softmax;
  const ColumnStrip<T> strip{softmax.length, args.columns, args.columns - column};
  const int64_t first = row * softmax.length * args.columns + column;
  if (softmax.gradient == nullptr) {
    return forward_columns(strip, softmax.logarithm, softmax.x + first, softmax.out + first);
  }
  gradient_columns(strip, softmax.logarithm, softmax.x + first, softmax.gradient + first,
                   softmax.out + first);
}

SAMEBITS_INSTANTIATE(softmax_columns)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

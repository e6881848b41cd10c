// The rows of softmax and of attention.
#include <algorithm>

#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// The largest element, or NaN if there is one. A zero is positive.
float row_maximum(const float* x, int64_t count) {
  Floats tops = -kInfinity;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats value =
        select(first_lanes(lesser(count - i, kLanes)), load(x + i, count - i), -kInfinity);
    tops = select(value > tops || is_nan(value), value, tops);
  }
  float lanes[kLanes];
  store(lanes, tops);
  float top = -kInfinity;
  for (const float lane : lanes) top = lane > top || spec::is_nan(lane) ? lane : top;
  return top + 0.0F;
}

// Writes exp(x - top) and returns its sum.
float exponentiate(const float* x, float top, int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(out + i, exp(load(x + i, count - i) - top), count - i);
  }
  return sum_adjacent(Term::value, out, out, count);
}

void softmax_gradient(bool logarithm, const float* y, const float* g, int64_t n, float* out) {
  const Floats sum = sum_adjacent(logarithm ? Term::value : Term::product, g, y, n);
  for (int64_t i = 0; i < n; i += kLanes) {
    const Floats result = load(y + i, n - i);
    const Floats gradient = load(g + i, n - i);
    store(out + i, logarithm ? fma(-exp(result), sum, gradient) : result * (gradient - sum), n - i);
  }
}

}  // namespace

void softmax_row(const SoftmaxArgs& args, int64_t row) {
  const int64_t n = args.length;
  const bool logarithm = args.logarithm;
  const float* x = args.x + row * n;
  float* out = args.out + row * n;
  if (args.gradient != nullptr) {
    return softmax_gradient(logarithm, x, args.gradient + row * n, n, out);
  }
  const float top = row_maximum(x, n);
  const Floats sum = exponentiate(x, top, n, out);
  const Floats log_sum = logarithm ? log(sum) : sum;
  for (int64_t i = 0; i < n; i += kLanes) {
    store(out + i, logarithm ? (load(x + i, n - i) - top) - log_sum : load(out + i, n - i) / sum,
          n - i);
  }
}

void attention_row(const ScoreRow& row) {
  float* scores = row.scores;
  int64_t n = row.visible;
  for (int64_t i = 0; row.bias != nullptr && i < n; i += kLanes) {
    const Floats bias = load(row.bias + i, n - i);
    store(scores + i, select(bias == -kInfinity, bias, load(scores + i, n - i) + bias), n - i);
  }
  const float top = row_maximum(scores, n);
  if (top == -kInfinity) n = 0;
  row.statistics[0] = top;
  row.statistics[1] = exponentiate(scores, top, n, scores);
  for (int64_t i = 0; row.factors != nullptr && i < n; i += kLanes) {
    store(scores + i, load(scores + i, n - i) * load(row.factors + i, n - i), n - i);
  }
  std::fill(scores + n, scores + row.length, 0.0F);
}

void attention_gradient_row(const ScoreRow& row, float* gradients, float expected) {
  const float top = row.statistics[0];
  const float sum = row.statistics[1];
  const int64_t n = top == -kInfinity ? 0 : row.visible;
  for (int64_t i = 0; i < n; i += kLanes) {
    const Floats bias = row.bias == nullptr ? 0.0F : load(row.bias + i, n - i);
    const Floats factor = row.factors == nullptr ? 1.0F : load(row.factors + i, n - i);
    const Floats p = exp((load(row.scores + i, n - i) + bias) - top) / sum;
    const Floats gradient = p * (load(gradients + i, n - i) * factor - expected);
    store(row.scores + i, select(bias == -kInfinity, 0.0F, p * factor), n - i);
    store(gradients + i, select(bias == -kInfinity, 0.0F, gradient), n - i);
  }
  std::fill(row.scores + n, row.scores + row.length, 0.0F);
  std::fill(gradients + n, gradients + row.length, 0.0F);
}

bool are_finite(const float* first_row, int64_t stride, int64_t rows, int64_t columns) {
  // x + -x is +0, with no bit set, unless x is an infinity or a NaN.
  Ints bits = 0;
  for (int64_t r = 0; r < rows; ++r) {
    const float* row = first_row + r * stride;
    for (int64_t i = 0; i < columns; i += kLanes) {
      const Floats x = load(row + i, columns - i);
      bits = bits | to_bits(x + -x);
    }
  }
  float lanes[kLanes];
  store(lanes, from_bits(bits));
  return std::all_of(lanes, lanes + kLanes, [](float lane) { return lane == 0; });
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

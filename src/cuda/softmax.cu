// Softmax and its gradient. A warp takes a row of up to 2,048, and a block takes a longer one.
#include "cuda/kernels.h"
#include "cuda/sums.h"
#include "spec/softmax.h"

namespace samebits::cuda {
namespace {

constexpr int kRowThreads = 256;
constexpr int kRowWarps = kRowThreads / kWarp;
constexpr int kBlockLength = kSumBlock;

// Folds terms [first, end), at most one block of them, in one warp.
template <class Rule, class Read, class Add>
SAMEBITS_DEVICE float fold_block(int first, int end, const Read& read, const Add& add) {
  float lane = Rule::kIdentity;
  read_ahead<4>(first + thread_in_block() % kWarp, end, kWarp, read,
                [&](int, const auto& term) { lane = add(lane, term); });
  return Rule::combine(fold_lanes<Rule>(lane), Rule::kIdentity);
}

struct WarpTeam {
  static constexpr int kSize = kWarp;

  template <class Rule, class Read, class Add>
  SAMEBITS_DEVICE float fold(int length, const Read& read, const Add& add) const {
    return fold_block<Rule>(0, length, read, add);
  }
};

struct BlockTeam {
  static constexpr int kSize = kRowThreads;
  float* totals;

  template <class Rule, class Read, class Add>
  SAMEBITS_DEVICE float fold(int length, const Read& read, const Add& add) const {
    const int blocks = (length + kBlockLength - 1) / kBlockLength;
    for (int block = thread_in_block() / kWarp; block < blocks; block += kRowWarps) {
      const int first = block * kBlockLength;
      const float total = fold_block<Rule>(first, min(first + kBlockLength, length), read, add);
      if (thread_in_block() % kWarp == 0) totals[block] = total;
    }
    __syncthreads();
    const float total = fold_block<Rule>(
        0, blocks, [&](int block) { return totals[block]; },
        [](float lane, float term) { return Rule::combine(lane, term); });
    __syncthreads();
    return total;
  }
};

template <class Team>
SAMEBITS_DEVICE void softmax_row(const SoftmaxArgs& args, int64_t row, const Team& team) {
  using Sum = spec::Addition<float>;
  const auto length = static_cast<int>(args.length);
  const int member = thread_in_block() % Team::kSize;
  const float* x = args.x + row * length;
  float* out = args.out + row * length;
  if (args.gradient == nullptr) {
    const auto read = [&](int i) { return x[i]; };
    const auto larger = [](float lane, float value) { return spec::maximum(lane, value); };
    const float top = team.template fold<Maximum<float>>(length, read, larger) + 0.0F;
    const float sum = team.template fold<Sum>(
        length, read, [&](float lane, float value) { return lane + spec::exp(value - top); });
    const float log_sum = spec::log(sum);
    return read_ahead<4>(member, length, Team::kSize, read, [&](int i, float value) {
      out[i] = args.logarithm ? (value - top) - log_sum : spec::exp(value - top) / sum;
    });
  }
  struct Pair {
    float g, y;
  };
  const float* g = args.gradient + row * length;
  const float sum = team.template fold<Sum>(
      length,
      [&](int i) {
        return Pair{g[i], args.logarithm ? 1 : x[i]};
      },
      [](float lane, Pair pair) { return spec::fma(pair.g, pair.y, lane); });
  read_ahead<4>(
      member, length, Team::kSize,
      [&](int i) {
        return Pair{g[i], x[i]};
      },
      [&](int i, Pair pair) {
        out[i] =
            args.logarithm ? spec::fma(-spec::exp(pair.y), sum, pair.g) : pair.y * (pair.g - sum);
      });
}

struct ShortRows {
  static constexpr int kThreads = kRowThreads;
  SoftmaxArgs args;

  SAMEBITS_DEVICE void operator()() const {
    const int64_t row = block_in_grid() * kRowWarps + thread_in_block() / kWarp;
    if (row < args.rows) softmax_row(args, row, WarpTeam());
  }
};

struct LongRow {
  static constexpr int kThreads = kRowThreads;
  struct Shared {
    float totals[kSumBlock];
  };
  SoftmaxArgs args;

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    softmax_row(args, block_in_grid(), BlockTeam{shared.totals});
  }
};

// Beyond four million elements.
struct HugeRow {
  SoftmaxArgs args;

  SAMEBITS_DEVICE void operator()(int64_t row) const {
    if (args.gradient == nullptr) return spec::softmax_row(args, row);
    spec::softmax_gradient_row(args, row);
  }
};

}  // namespace

void run(const Queue& queue, const SoftmaxArgs& args) {
  if (args.length <= kSumBlock) {
    launch(queue, "a softmax", ceil_div(args.rows, kRowWarps), ShortRows{args});
  } else if (args.length <= kSumBlock * kSumBlock) {
    launch(queue, "a softmax", args.rows, LongRow{args});
  } else {
    launch_each(queue, "a softmax", args.rows, HugeRow{args});
  }
}

}  // namespace samebits::cuda

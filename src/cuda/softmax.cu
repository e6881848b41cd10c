// Softmax and its gradient. A warp takes a row of up to 2,048, and a block takes a longer one.
#include "cuda/kernels.h"
#include "cuda/teams.h"
#include "spec/softmax.h"

namespace samebits::cuda {
namespace {

template <class Team>
SAMEBITS_DEVICE void softmax_row(const SoftmaxArgs& args, const Team& team, const Seat& seat) {
  using Sum = Adding<float>;
  const auto length = static_cast<int>(args.length);
  const int member = seat.member;
  const int64_t row = seat.line;
  const float* x = args.x + row * length;
  float* out = args.out + row * length;
  if (args.gradient == nullptr) {
    const auto read = [&](int i) { return x[i]; };
    const auto larger = [](float lane, int, float value) { return spec::maximum(lane, value); };
    const float top = team.template fold<Largest<float>>(length, read, larger) + 0.0F;
    const float sum = team.template fold<Sum>(
        length, read, [&](float lane, int, float value) { return lane + spec::exp(value - top); });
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
      [](float lane, int, Pair pair) { return spec::fma(pair.g, pair.y, lane); });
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

struct SoftmaxRow {
  SoftmaxArgs args;

  template <class Team>
  SAMEBITS_DEVICE void operator()(const Team& team, const Seat& seat) const {
    softmax_row(args, team, seat);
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
  using LongTeam = BlockTeam<float, kBlockLength, 256>;
  if (args.length <= kSumBlock) {
    launch_teams<WarpTeam>(queue, "a softmax", args.rows, SoftmaxRow{args});
  } else if (args.length <= LongTeam::kLongest) {
    launch_teams<LongTeam>(queue, "a softmax", args.rows, SoftmaxRow{args});
  } else {
    launch_each(queue, "a softmax", args.rows, HugeRow{args});
  }
}

}  // namespace samebits::cuda

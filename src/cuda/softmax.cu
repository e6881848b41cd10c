// Softmax and its gradient. Each row gets a team (teams.h): a warp for up to 2,048 elements, and a
// thread block for more.
#include "cuda/kernels.h"
#include "cuda/teams.h"
#include "spec/softmax.h"

namespace samebits::cuda {
namespace {

template <class T, class Team>
SAMEBITS_DEVICE void softmax_row(const SoftmaxArgs<T>& args, const Team& team, const Seat& seat) {
  using Sum = Adding<T>;
  const auto length = static_cast<int>(args.length);
  const int member = seat.member;
  const int64_t row = seat.line;
  const T* x = args.x + row * length;
  T* out = args.out + row * length;
  if (args.gradient == nullptr) {
    const auto read = [&](int i) { return x[i]; };
    const auto larger = [](T lane, int, T value) { return spec::maximum(lane, value); };
    const T top = spec::softmax_shift(team.template fold<Largest<T>>(length, read, larger));
    const T sum = team.template fold<Sum>(
        length, read, [&](T lane, int, T value) { return lane + spec::exp(value - top); });
    const T log_sum = spec::log(sum);
    return read_ahead<4>(member, length, Team::kSize, read, [&](int i, T value) {
      out[i] = args.logarithm ? (value - top) - log_sum : spec::exp(value - top) / sum;
    });
  }
  struct Pair {
    T g, y;
  };
  const T* g = args.gradient + row * length;
  const T sum = team.template fold<Sum>(
      length,
      [&](int i) {
        return Pair{g[i], args.logarithm ? 1 : x[i]};
      },
      [](T lane, int, Pair pair) { return spec::softmax_multiply_add(pair.g, pair.y, lane); });
  read_ahead<4>(
      member, length, Team::kSize,
      [&](int i) {
        return Pair{g[i], x[i]};
      },
      [&](int i, Pair pair) {
        out[i] = args.logarithm ? spec::softmax_multiply_add(-spec::exp(pair.y), sum, pair.g)
                                : pair.y * (pair.g - sum);
      });
}

template <class T>
struct SoftmaxRow {
  SoftmaxArgs<T> args;

  template <class Team>
  SAMEBITS_DEVICE void operator()(const Team& team, const Seat& seat) const {
    softmax_row(args, team, seat);
  }
};

// Beyond four million elements.
template <class T>
struct HugeRow {
  SoftmaxArgs<T> args;

  SAMEBITS_DEVICE void operator()(int64_t row) const {
    if (args.gradient == nullptr) return spec::softmax_row(args, row);
    spec::softmax_gradient_row(args, row);
  }
};

}  // namespace

template <class T>
void run(const Queue& queue, const SoftmaxArgs<T>& args) {
  using LongTeam = BlockTeam<T, kBlockLength, 256>;
  if (args.length <= kSumBlock) {
    launch_teams<WarpTeam>(queue, "a softmax", args.rows, SoftmaxRow<T>{args});
  } else if (args.length <= LongTeam::kLongest) {
    launch_teams<LongTeam>(queue, "a softmax", args.rows, SoftmaxRow<T>{args});
  } else {
    launch_each(queue, "a softmax", args.rows, HugeRow<T>{args});
  }
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, SoftmaxArgs)

}  // namespace samebits::cuda

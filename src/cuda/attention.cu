// Launches the attention kernels of attention.h: one pass forward, and three for the gradients.
// float64 takes those of attention_rows.h.
#include "cuda/attention.h"

#include "cuda/attention_rows.h"
#include "cuda/kernels.h"
#include "spec/reduce.h"

namespace samebits::cuda {
namespace {

using tiles::kSide;
using tiles::Pass;

template <class T, Pass kPass, class WeightSums = tiles::RowSums<T>>
void attend(const Queue& queue, const AttentionGradientArgs<T>& args, const T* expected,
            const Output<T>& written) {
  const AttentionArgs<T>& in = args.forward;
  const int64_t groups = in.k.size(1);
  if (groups == 0) return;
  const int64_t queries = in.heads_per_group() * in.q.size(2);
  const int64_t keys = in.k.size(2);
  // The kernel keeps two levels of a row's lane sum, and counts in int.
  if (keys > kSumBlock * kSumBlock || std::max({queries, in.q.size(3), in.v.size(3)}) > 1 << 30) {
    throw std::length_error(
        "samebits: attention on a GPU takes at most 4,194,304 keys and 2^30 queries or features");
  }
  const int64_t features = written.size(3);
  const int64_t row_tiles =
      ceil_div(tiles::AttentionBlock<T, kPass, 1>::kRowsAreQueries ? queries : keys, kSide);
  const int64_t feature_blocks = std::max<int64_t>(ceil_div(features, 2 * int64_t{kSide}), 1);
  const tiles::AttentionProblem<T> problem{args,
                                           expected,
                                           Divider(in.q.size(2)),
                                           Divider(groups),
                                           Divider(row_tiles),
                                           Divider(feature_blocks),
                                           static_cast<int>(queries),
                                           static_cast<int>(keys)};
  const int64_t blocks = in.q.size(0) * groups * row_tiles * feature_blocks;
  if (features <= kSide) {
    launch(queue, "attention", blocks, tiles::AttentionKernel<T, kPass, 1, WeightSums>{problem});
  } else {
    launch(queue, "attention", blocks, tiles::AttentionKernel<T, kPass, 2, WeightSums>{problem});
  }
}

void attend_all(const Queue& queue, const AttentionArgs<float>& args) {
  args.order == AttentionOrder::by_position
      ? attend<float, Pass::forward>(queue, {args}, nullptr, args.out)
      : attend<float, Pass::forward, tiles::RowUnits>(queue, {args}, nullptr, args.out);
}

void attend_all(const Queue& queue, const AttentionGradientArgs<float>& args) {
  using T = float;
  constexpr uint32_t kFeatures = 0b1000;
  const Lines<const T> d_out = lines_of(args.d_out, kFeatures);
  const Scratch<T> expected(queue.device, d_out.lines.count());
  run(queue, SumArgs<T>{Term::product, d_out, lines_of(Input<T>(args.forward.out), kFeatures),
                        nullptr, expected.data});
  attend<T, Pass::d_q>(queue, args, expected.data, args.d_q);
  attend<T, Pass::d_k>(queue, args, expected.data, args.d_k);
  attend<T, Pass::d_v>(queue, args, expected.data, args.d_v);
}

void attend_all(const Queue& queue, const AttentionArgs<double>& args) {
  const int64_t rows = query_rows(args);
  const Scratch<double> weights(queue.device, rows * args.k.size(2));
  launch_each(queue, "attention", rows, AttendRow<double>{args, weights.data});
}

void attend_all(const Queue& queue, const AttentionGradientArgs<double>& args) {
  const AttentionArgs<double>& in = args.forward;
  const int64_t rows = query_rows(in);
  const Scratch<double> probabilities(queue.device, rows * in.k.size(2));
  const Scratch<double> d_scores(queue.device, rows * in.k.size(2));
  const PairGradients<double> pairs{args, probabilities.data, d_scores.data};
  launch_each(queue, "attention", rows, DifferentiateRow<double>{pairs});
  launch_each(queue, "attention", args.d_k.layout.count() + args.d_v.layout.count(),
              SumOverQueries<double>{pairs});
}

}  // namespace

template <class T>
void run(const Queue& queue, const AttentionArgs<T>& args) {
  attend_all(queue, args);
}

template <class T>
void run(const Queue& queue, const AttentionGradientArgs<T>& args) {
  attend_all(queue, args);
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, AttentionArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, AttentionGradientArgs)

}  // namespace samebits::cuda

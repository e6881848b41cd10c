// Launches the attention kernels of attention.h: one pass forward, and three for the gradients.
#include "cuda/attention.h"

#include "cuda/kernels.h"
#include "spec/reduce.h"

namespace samebits::cuda {
namespace {

using tiles::kSide;
using tiles::Pass;

template <class T, Pass kPass>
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
    launch(queue, "attention", blocks, tiles::AttentionKernel<T, kPass, 1>{problem});
  } else {
    launch(queue, "attention", blocks, tiles::AttentionKernel<T, kPass, 2>{problem});
  }
}

}  // namespace

template <class T>
void run(const Queue& queue, const AttentionArgs<T>& args) {
  attend<T, Pass::forward>(queue, {args}, nullptr, args.out);
}

template <class T>
void run(const Queue& queue, const AttentionGradientArgs<T>& args) {
  constexpr uint32_t kFeatures = 0b1000;
  const Lines<const T> d_out = lines_of(args.d_out, kFeatures);
  const Scratch<T> expected(queue.device, d_out.lines.count());
  run(queue, SumArgs<T>{Term::product, d_out, lines_of(Input<T>(args.forward.out), kFeatures),
                        nullptr, expected.data});
  attend<T, Pass::d_q>(queue, args, expected.data, args.d_q);
  attend<T, Pass::d_k>(queue, args, expected.data, args.d_k);
  attend<T, Pass::d_v>(queue, args, expected.data, args.d_v);
}

SAMEBITS_FLOAT32(SAMEBITS_CUDA_KERNEL, AttentionArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_KERNEL, AttentionGradientArgs)

}  // namespace samebits::cuda

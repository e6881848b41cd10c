#include "cuda/attention.h"

#include "cuda/kernels.h"
#include "spec/reduce.h"

namespace samebits::cuda {
namespace {

using tiles::kSide;
using tiles::Pass;

template <Pass kPass>
void attend(const Queue& queue, const AttentionGradientArgs& args, const float* expected,
            const Output& written) {
  const AttentionArgs& in = args.forward;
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
      ceil_div(tiles::AttentionBlock<kPass, 1>::kRowsAreQueries ? queries : keys, kSide);
  const int64_t feature_blocks = std::max<int64_t>(ceil_div(features, 2 * int64_t{kSide}), 1);
  const tiles::AttentionProblem problem{args,
                                        expected,
                                        Divider(in.q.size(2)),
                                        Divider(groups),
                                        Divider(row_tiles),
                                        Divider(feature_blocks),
                                        static_cast<int>(queries),
                                        static_cast<int>(keys)};
  const int64_t blocks = in.q.size(0) * groups * row_tiles * feature_blocks;
  if (features <= kSide) {
    launch(queue, "attention", blocks, tiles::AttentionKernel<kPass, 1>{problem});
  } else {
    launch(queue, "attention", blocks, tiles::AttentionKernel<kPass, 2>{problem});
  }
}

}  // namespace

void run(const Queue& queue, const AttentionArgs& args) {
  attend<Pass::forward>(queue, {args}, nullptr, args.out);
}

void run(const Queue& queue, const AttentionGradientArgs& args) {
  constexpr uint32_t kFeatures = 0b1000;
  const Lines<const float> d_out = lines_of(args.d_out, kFeatures);
  const Scratch<> expected(queue.device, d_out.lines.count());
  run(queue, SumArgs<float>{Term::product, d_out, lines_of(Input(args.forward.out), kFeatures),
                            nullptr, expected.data});
  attend<Pass::d_q>(queue, args, expected.data, args.d_q);
  attend<Pass::d_k>(queue, args, expected.data, args.d_k);
  attend<Pass::d_v>(queue, args, expected.data, args.d_v);
}

}  // namespace samebits::cuda

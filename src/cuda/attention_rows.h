// Attention with a thread for each query, by the specification. It serves float64, whose tiles
// would not fit in shared memory, and keeps a number or two for each pair of a query and a key.
#pragma once

#include "cuda/launch.h"
#include "spec/attention.h"

namespace samebits::cuda {

template <class T>
int64_t query_rows(const AttentionArgs<T>& args) {
  return args.q.size(0) * args.q.size(1) * args.q.size(2);
}

// Rows are numbered over (sample, head, query).
template <class T>
SAMEBITS_DEVICE spec::AttentionRow<T> numbered_row(const AttentionArgs<T>& args, int64_t row) {
  const int64_t head = row / args.q.size(2);
  return {args, head / args.q.size(1), head % args.q.size(1), row % args.q.size(2)};
}

template <class T>
struct AttendRow {
  AttentionArgs<T> args;
  T* weights;

  SAMEBITS_DEVICE void operator()(int64_t row) const {
    numbered_row(args, row).forward(weights + row * args.k.size(2));
  }
};

template <class T>
struct PairGradients {
  AttentionGradientArgs<T> args;
  T* probabilities;  // [row, key]
  T* d_scores;
};

template <class T>
struct DifferentiateRow {
  PairGradients<T> pairs;

  SAMEBITS_DEVICE void operator()(int64_t row) const {
    const int64_t first = row * pairs.args.forward.k.size(2);
    numbered_row(pairs.args.forward, row)
        .backward(pairs.args, pairs.probabilities + first, pairs.d_scores + first);
  }
};

// Over (sample, group, key, the features of k and then of v).
template <class T>
struct SumOverQueries {
  PairGradients<T> pairs;

  SAMEBITS_DEVICE void operator()(int64_t element) const {
    const AttentionArgs<T>& in = pairs.args.forward;
    const int64_t keys = in.k.size(2);
    const int64_t width = in.k.size(3) + in.v.size(3);
    const bool is_key = element % width < in.k.size(3);
    const int64_t feature = element % width - (is_key ? 0 : in.k.size(3));
    const int64_t key = element / width % keys;
    const int64_t group = element / width / keys;
    const int64_t rows = in.heads_per_group() * in.q.size(2);
    const T* weights = (is_key ? pairs.d_scores : pairs.probabilities) + key;
    spec::PositionSum<T> sum(in.order);
    for (int64_t row = group * rows; row < (group + 1) * rows; ++row) {
      numbered_row(in, row).add_term(sum, weights[row * keys], is_key ? in.q : pairs.args.d_out,
                                     key, feature);
    }
    const Output<T>& out = is_key ? pairs.args.d_k : pairs.args.d_v;
    out(group / in.k.size(1), group % in.k.size(1), key, feature) =
        is_key ? sum.total() * in.scale : sum.total();
  }
};

}  // namespace samebits::cuda

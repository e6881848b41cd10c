#include "cpu/query_block.h"

#include "cpu/copy.h"

namespace samebits::cpu {
namespace {

// Later keys are excluded for all the queries before `end`.
template <class T>
int64_t causal_keys(const AttentionArgs<T>& args, int64_t end) {
  return args.causal ? lesser(end, args.k.size(2)) : args.k.size(2);
}

// `bias` is [1, query, key], with adjacent keys.
template <class T>
KeyRange included_keys(const Loops<T>& loops, const Input<T>& bias, T limit) {
  const int64_t keys = bias.size(2);
  KeyRange range{keys, 0};
  for (int64_t r = 0; r < bias.size(1); ++r) {
    const auto excludes = [&](int64_t first, int64_t end) {
      return first >= end || loops.largest_of(&bias(0, r, first), end - first, 1) <= limit;
    };
    if (!excludes(0, range.first)) {
      range.first = 0;
      while (excludes(range.first, lesser(range.first + kPanelColumns, keys))) {
        range.first += kPanelColumns;
      }
    }
    if (!excludes(range.end, keys)) {
      int64_t last = (keys - 1) / kMaxLanes * kMaxLanes;
      while (excludes(last, lesser(last + kMaxLanes, keys))) last -= kMaxLanes;
      range.end = lesser(last + kMaxLanes, keys);
    }
  }
  return range.first < range.end ? range : KeyRange();
}

}  // namespace

template <class T>
NeededKeys<T>::NeededKeys(const Machine& machine, const AttentionArgs<T>& args) : args_(args) {
  const Input<T>& bias = args.bias;
  if (args.order == AttentionOrder::by_position || machine.simd == nullptr ||
      bias.data == nullptr || bias.stride(3) != 1 || bias.layout.count() == 0) {
    return;
  }
  samples_ = bias.stride(0) == 0 ? 1 : bias.size(0);
  heads_ = bias.stride(1) == 0 ? 1 : bias.size(1);
  const int64_t blocks = query_blocks(args);
  const int64_t rows = bias.stride(2) == 0 ? 1 : kQueryBlock;
  ranges_.resize(samples_ * heads_ * blocks);
  parallel_tasks(machine.pool, std::ssize(ranges_), rows * bias.size(3) / 4, [&](int64_t i) {
    const int64_t first = i % blocks * kQueryBlock;
    const Input<T> own = matrix(bias, i / blocks / heads_, i / blocks % heads_)
                             .narrow(1, first, lesser(rows, bias.size(2) - first))
                             .narrow(2, 0, causal_keys(args, first + kQueryBlock));
    ranges_[i] = included_keys(machine.simd->loops<T>(), own, args.exclusion_limit);
  });
}

template <class T>
KeyRange NeededKeys<T>::of(int64_t sample, int64_t head, int64_t first, int64_t count) const {
  if (ranges_.empty()) return {0, causal_keys(args_, first + count)};
  return ranges_[(sample % samples_ * heads_ + head % heads_) * query_blocks(args_) +
                 first / kQueryBlock];
}

template <class T>
void QueryBlock<T>::forward(const PackedOperand<T>& k_transposed, const PackedOperand<T>& v,
                            T* scratch) {
  const Output<T> scores = matrix(scratch, count_, keys_.count(), row_stride(keys_.count()));
  const Output<T> out = of(args_.out);
  k_transposed.multiply_columns(keys_.first, of(args_.q), scores, args_.scale);
  for (int64_t r = 0; r < count_; ++r) machine_.simd->loops<T>().attention_row(row(scores, r));
  v.multiply_rows(keys_.first, scores, out, 1, over_keys());
  for (int64_t r = 0; r < count_; ++r) {
    const T* statistics = &args_.statistics(sample_, head_, first_ + r);
    const bool empty = statistics[0] == -kInfinity;
    const T sum = statistics[1];
    T* features = &out(0, r);
    for (int64_t f = 0, count = out.size(2); f < count; ++f) {
      features[f] = empty ? 0 : features[f] / sum;
    }
  }
}

template <class T>
void QueryBlock<T>::backward(const AttentionGradientArgs<T>& gradients,
                             const GradientOperands<T>& factors, const GradientTerms<T>& terms) {
  copy(machine_, terms.q, of(args_.q));
  copy(machine_, terms.d_out, of(gradients.d_out));
  const int64_t skipped = keys_.count() == 0 ? 0 : keys_.first - terms.first_key;
  const auto onwards = [&](const Output<T>& pairs) {
    for (int64_t r = 0; r < count_; ++r) std::fill_n(&pairs(0, r), skipped, T(0));
    return pairs.narrow(2, skipped, pairs.size(2) - skipped);
  };
  const Output<T> probabilities = onwards(terms.probabilities);
  const Output<T> d_scores = onwards(terms.d_scores);
  const Output<T> own_d_scores = d_scores.narrow(2, 0, keys_.count());
  factors.k_transposed.multiply_columns(keys_.first, terms.q,
                                        probabilities.narrow(2, 0, keys_.count()), args_.scale);
  factors.v_transposed.multiply_columns(keys_.first, terms.d_out, own_d_scores, 1);
  T expected[kQueryBlock];
  run(machine_, SumArgs<T>{Term::product, lines_of(Input<T>(terms.d_out), 0b100),
                           lines_of(Input<T>(of(args_.out)), 0b100), nullptr, expected});
  for (int64_t r = 0; r < count_; ++r) {
    machine_.simd->loops<T>().attention_gradient_row(row(probabilities, r), &d_scores(0, r),
                                                     expected[r]);
    if (gradients.d_bias.data == nullptr) continue;
    T* d_bias = &gradients.d_bias(sample_, head_, first_ + r);
    T* rest = std::copy_n(&d_scores(0, r), keys_.count(), std::fill_n(d_bias, keys_.first, T(0)));
    std::fill(rest, d_bias + args_.k.size(2), T(0));
  }
  factors.k.multiply_rows(keys_.first, own_d_scores, of(gradients.d_q), args_.scale, over_keys());
}

// A chain sum of one chain has faster kernels to choose from.
template <class T>
GemmOrder QueryBlock<T>::over_keys() const {
  return args_.order == AttentionOrder::by_position || keys_.count() <= kChainLength
             ? GemmOrder::chain_sum
             : GemmOrder::one_chain;
}

template <class T>
ScoreRow<T> QueryBlock<T>::row(const Output<T>& scores, int64_t r) {
  const int64_t query = first_ + r;
  const int64_t end = lesser(keys_.end, causal_keys(args_, query + 1));
  ScoreRow<T> row{.scores = &scores(0, r),
                  .visible = std::max<int64_t>(end - keys_.first, 0),
                  .length = scores.size(2),
                  .statistics = &args_.statistics(sample_, head_, query),
                  .exclusion_limit = args_.exclusion_limit,
                  .order = args_.order};
  if (args_.bias.data != nullptr) {
    row.bias = &args_.bias(sample_, head_, query, keys_.first);
    if (const int64_t stride = args_.bias.stride(3); stride != 1) {
      bias_.resize(keys_.count());
      for (int64_t j = 0; j < row.visible; ++j) bias_[j] = row.bias[j * stride];
      row.bias = bias_.data();
    }
  }
  if (args_.keep_probability != 1 || args_.keep_scale != 1) {
    uniforms_.resize(row.visible);
    factors_.resize(row.visible);
    const int64_t number = (sample_ * args_.q.size(1) + head_) * args_.q.size(2) + query;
    machine_.simd->random(false, args_.dropout_key.get(), number * args_.k.size(2) + keys_.first,
                          row.visible, uniforms_.data());
    const float probability = args_.keep_probability;
    const T scale = args_.keep_scale;
    for (int64_t j = 0; j < row.visible; ++j) factors_[j] = uniforms_[j] < probability ? scale : 0;
    row.factors = factors_.data();
  }
  return row;
}

template class NeededKeys<float>;
template class NeededKeys<double>;
template class QueryBlock<float>;
template class QueryBlock<double>;

}  // namespace samebits::cpu

// Scaled dot-product attention and its gradients.
#pragma once

#include "spec/attention_sums.h"
#include "spec/map.h"
#include "spec/random.h"

namespace samebits {

// Tensors are [sample, head, position, feature], with adjacent features. Consecutive query heads
// share a head of k and v. A key is excluded by `causal` or by its bias.
template <class T>
struct AttentionArgs {
  Input<T> q;
  Input<T> k;
  Input<T> v;
  Input<T> bias;  // optional: [sample, head, query, key]
  bool causal;
  T scale;
  float keep_probability;  // 1 without dropout
  T keep_scale;
  RandomKey dropout_key;
  // The forward pass writes these, and the backward pass reads them.
  Output<T> out;
  Output<T> statistics;  // two features: the row's maximum and its sum
  AttentionOrder order = AttentionOrder::by_position;
  T exclusion_limit = -kInfinity;  // a bias up to this excludes its key

  SAMEBITS_INLINE int64_t heads_per_group() const { return q.size(1) / k.size(1); }
};

template <class T>
struct AttentionGradientArgs {
  AttentionArgs<T> forward;
  Input<T> d_out;
  Output<T> d_q;
  Output<T> d_k;
  Output<T> d_v;
  Output<T> d_bias;  // optional: [sample, head, query, key], with adjacent keys
};

namespace spec {

// One query of one head.
template <class T>
class AttentionRow {
 public:
  SAMEBITS_INLINE AttentionRow(const AttentionArgs<T>& args, int64_t sample, int64_t head,
                               int64_t query)
      : args_(args), sample_(sample), head_(head), query_(query) {}

  // `scratch` holds one number for each key.
  SAMEBITS_HOST_DEVICE void forward(T* scratch) const {
    const int64_t keys = args_.k.size(2);
    T top = -kInfinity;
    for (int64_t j = 0; j < keys; ++j) {
      scratch[j] = masked(j) ? -kInfinity : score(j);
      top = maximum(top, scratch[j]);
    }
    top += T(0);
    of(args_.statistics)[0] = top;
    for (int64_t j = 0; j < keys; ++j) scratch[j] = excluded(j) ? 0 : exp(scratch[j] - top);
    const T sum = weight_sum(args_.order, scratch, keys, top);
    of(args_.statistics)[1] = sum;
    for (int64_t j = 0; j < keys; ++j) scratch[j] *= dropout_factor(j);
    for (int64_t f = 0; f < args_.v.size(3); ++f) {
      of(args_.out)[f] = top == -kInfinity ? 0 : over_keys(scratch, args_.v, f) / sum;
    }
  }

  // For each key: the probability after dropout, and the score's gradient. Then d_q and d_bias.
  SAMEBITS_HOST_DEVICE void backward(const AttentionGradientArgs<T>& gradients, T* probabilities,
                                     T* d_scores) const {
    const T* d_out = of(gradients.d_out);
    const T* out = of(args_.out);
    const int64_t features = args_.v.size(3);
    const T expected =
        lane_sum<T>(features, [&](T lane, int64_t f) { return fma(d_out[f], out[f], lane); });
    for (int64_t j = 0; j < args_.k.size(2); ++j) {
      probabilities[j] = d_scores[j] = 0;
      if (!excluded(j)) {
        const T p = exp(score(j) - of(args_.statistics)[0]) / of(args_.statistics)[1];
        const T factor = dropout_factor(j);
        probabilities[j] = p * factor;
        d_scores[j] = p * (dot(d_out, key_row(args_.v, j), features) * factor - expected);
      }
      if (gradients.d_bias.data != nullptr) of(gradients.d_bias)[j] = d_scores[j];
    }
    for (int64_t f = 0; f < args_.q.size(3); ++f) {
      of(gradients.d_q)[f] = over_keys(d_scores, args_.k, f) * args_.scale;
    }
  }

  // Adds this row's term to the chain of one element of d_k (`from` is q) or d_v (d_out).
  SAMEBITS_INLINE void add_term(PositionSum<T>& sum, T weight, const Input<T>& from, int64_t key,
                                int64_t feature) const {
    sum.add_product(weight, excluded(key) ? 0 : of(from)[feature]);
  }

 private:
  template <class Element>
  SAMEBITS_INLINE Element* of(const View<Element>& view) const {
    return &view(sample_, head_, query_);
  }

  SAMEBITS_INLINE const T* key_row(const Input<T>& view, int64_t key) const {
    return &view(sample_, head_ / args_.heads_per_group(), key);
  }

  static SAMEBITS_INLINE T dot(const T* a, const T* b, int64_t count) {
    ChainSum<T> sum;
    for (int64_t i = 0; i < count; ++i) sum.add_product(a[i], b[i]);
    return sum.total();
  }

  SAMEBITS_INLINE T bias(int64_t key) const {
    return args_.bias.data == nullptr ? 0 : args_.bias(sample_, head_, query_, key);
  }

  SAMEBITS_INLINE T score(int64_t key) const {
    return dot(of(args_.q), key_row(args_.k, key), args_.q.size(3)) * args_.scale + bias(key);
  }

  SAMEBITS_INLINE bool masked(int64_t key) const {
    return (args_.causal && key > query_) || bias(key) <= args_.exclusion_limit;
  }

  // A row whose maximum is minus infinity is empty: it excludes every key.
  SAMEBITS_INLINE bool excluded(int64_t key) const {
    return masked(key) || of(args_.statistics)[0] == -kInfinity;
  }

  SAMEBITS_INLINE T dropout_factor(int64_t key) const {
    if (args_.keep_probability == 1) return args_.keep_scale;
    const int64_t row = (sample_ * args_.q.size(1) + head_) * args_.q.size(2) + query_;
    const int32_t word = random_word(args_.dropout_key.get(), row * args_.k.size(2) + key);
    return unit_uniform(word) < args_.keep_probability ? args_.keep_scale : 0;
  }

  SAMEBITS_INLINE T over_keys(const T* weights, const Input<T>& from, int64_t feature) const {
    PositionSum<T> sum(args_.order);
    const T* column = key_row(from, 0) + feature;
    for (int64_t j = 0; j < from.size(2); ++j) {
      sum.add_product(weights[j], excluded(j) ? 0 : column[j * from.stride(2)]);
    }
    return sum.total();
  }

  const AttentionArgs<T>& args_;
  int64_t sample_;
  int64_t head_;
  int64_t query_;
};

}  // namespace spec
}  // namespace samebits

// Fused attention, in the manner of FlashAttention. Each result is a weighted sum, for a row, of
// other rows:
//
//   pass      rows      terms     weight        of
//   forward   queries   keys      exp(s - max)  v
//   d_q       queries   keys      d_score       k
//   d_k       keys      queries   d_score       q
//   d_v       keys      queries   probability   d_out
//
// A block computes 64 rows, and recomputes the scores of one tile at a time. The queries of the
// heads that share a head of k and v count as one list.
#pragma once

#include "cuda/attention_tiles.h"
#include "cuda/indexing.h"
#include "spec/attention.h"

namespace samebits::cuda::tiles {

enum class Pass : std::uint8_t { forward, d_q, d_k, d_v };

template <class T>
struct AttentionProblem {
  AttentionGradientArgs<T> args;
  const T* expected;  // [sample, head, query]: the lane sum of d_out * out
  Divider head_queries;
  Divider groups;
  Divider row_tiles;
  Divider feature_blocks;
  int queries;  // of a group of heads
  int keys;
};

template <class T>
struct Query {
  int position;  // -1 beyond the last
  T top, sum, expected;
  int64_t number;  // over (sample, head, query)
  const T* bias;
  T* d_bias;
};

template <class T>
struct AttentionMemory {
  Memory<T> tiles;
  Query<T> queries[kSide];
};

// The lane sums of a thread's four rows. Its terms fall in two lanes of each.
template <class T>
class RowSums {
 public:
  SAMEBITS_DEVICE void add(int pair, T term) { lanes_[pair / kEach][pair % 2] += term; }

  SAMEBITS_DEVICE void close_block(int block) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const T total = fold(lanes_[i]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (block % kSumLanes == own_term(half)) blocks_[i][half] += total;
        lanes_[i][half] = 0;
      }
    }
  }

  SAMEBITS_DEVICE T total(int i, T /*top*/) const { return fold(blocks_[i]); }

 private:
  static SAMEBITS_DEVICE T fold(const T (&lanes)[2]) {
    return fold_lanes<spec::Addition<T>, kTeam>(lanes[0] + lanes[1]);
  }

  T lanes_[kEach][2] = {};
  T blocks_[kEach][2] = {};
};

// The same sums where zeros are ignored, which are counts.
class RowUnits {
 public:
  SAMEBITS_DEVICE void add(int pair, float term) {
    units_[pair / kEach] += spec::weight_units(term);
  }
  SAMEBITS_DEVICE void close_block(int /*block*/) {}

  SAMEBITS_DEVICE float total(int i, float top) const {
    return spec::sum_of_units(fold_lanes<spec::Addition<uint64_t>, kTeam>(units_[i]), top);
  }

 private:
  uint64_t units_[kEach] = {};
};

// kPanels is the number of 64 features that the block writes.
template <class T, Pass kPass, int kPanels, class WeightSums = RowSums<T>>
class AttentionBlock {
 public:
  static constexpr bool kRowsAreQueries = kPass == Pass::forward || kPass == Pass::d_q;

  SAMEBITS_DEVICE AttentionBlock(const AttentionProblem<T>& problem, AttentionMemory<T>& memory)
      : problem_(problem), in_(problem.args.forward), memory_(memory), sample_(block_in_grid()) {
    first_feature_ = static_cast<int>(problem.feature_blocks.take(sample_)) * kPanels * kSide;
    first_row_ = static_cast<int>(problem.row_tiles.take(sample_)) * kSide;
    group_ = problem.groups.take(sample_);
  }

  SAMEBITS_DEVICE void run() {
    if constexpr (kRowsAreQueries) describe_queries(first_row_);
    if constexpr (kPass == Pass::forward) find_maxima();
    T sums[kPanels * kPairs] = {};
    T upper[5][kPanels * kPairs];
    ChainTotals<T, kPanels * kPairs> totals(upper);
    WeightSums row_sums;
#pragma unroll 1
    for (int first = 0; first < terms(); first += kSide) {
      if (open_tile(first)) {
        set_weights(first, row_sums);
        const T* values = summed_row(first + loaded_row());
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
          weighted_sums(memory_.tiles, values, first_feature_ + panel * kSide, features(),
                        sums + panel * kPairs);
        }
      }
      const int next = first + kSide;
      const bool ends_chain = in_.order == AttentionOrder::by_position && next % kChainLength == 0;
      if (ends_chain || next >= terms()) totals.add(sums);
      if (kPass == Pass::forward && (next % kSumBlock == 0 || next >= terms())) {
        row_sums.close_block(first / int{kSumBlock});
      }
    }
    totals.finish(sums);
    write(sums, row_sums);
  }

 private:
  SAMEBITS_DEVICE int terms() const { return kRowsAreQueries ? problem_.keys : problem_.queries; }
  SAMEBITS_DEVICE int features() const {
    return static_cast<int>((kPass == Pass::d_q || kPass == Pass::d_k ? in_.q : in_.v).size(3));
  }
  SAMEBITS_DEVICE int first_query(int first_term) const {
    return kRowsAreQueries ? first_row_ : first_term;
  }
  SAMEBITS_DEVICE int first_key(int first_term) const {
    return kRowsAreQueries ? first_term : first_row_;
  }
  SAMEBITS_DEVICE const Query<T>& query_of(int pair) const {
    return memory_.queries[kRowsAreQueries ? own_row(pair / kEach) : own_term(pair % kEach)];
  }
  SAMEBITS_DEVICE int key_of(int pair, int first_term) const {
    return first_key(first_term) +
           (kRowsAreQueries ? own_term(pair % kEach) : own_row(pair / kEach));
  }

  // Null beyond the last row, and for an absent tensor.
  template <class Element>
  SAMEBITS_DEVICE Element* query_row(const View<Element>& view, int64_t i) const {
    if (i >= problem_.queries || view.data == nullptr) return nullptr;
    const int64_t position = problem_.head_queries.take(i);
    return &view(sample_, group_ * heads_per_group() + i, position);
  }
  template <class Element>
  SAMEBITS_DEVICE Element* key_row(const View<Element>& view, int i) const {
    return i < problem_.keys ? &view(sample_, group_, i) : nullptr;
  }
  SAMEBITS_DEVICE int64_t heads_per_group() const {
    int64_t heads = problem_.queries;
    problem_.head_queries.take(heads);
    return heads;
  }

  SAMEBITS_DEVICE const T* summed_row(int i) const {
    if constexpr (kRowsAreQueries) return key_row(kPass == Pass::forward ? in_.v : in_.k, i);
    return query_row(kPass == Pass::d_k ? in_.q : problem_.args.d_out, i);
  }

  SAMEBITS_DEVICE T* written_row(int i) const {
    const AttentionGradientArgs<T>& args = problem_.args;
    if constexpr (kRowsAreQueries) return query_row(kPass == Pass::forward ? in_.out : args.d_q, i);
    return key_row(kPass == Pass::d_k ? args.d_k : args.d_v, i);
  }

  SAMEBITS_DEVICE void describe_queries(int first) {
    __syncthreads();
    if (thread_in_block() < kSide) {
      const int i = first + thread_in_block();
      Query<T> query{-1, 0, 1, 0, 0, query_row(in_.bias, i), nullptr};
      if (i < problem_.queries) {
        int64_t head = i;
        query.position = static_cast<int>(problem_.head_queries.take(head));
        query.number = (sample_ * problem_.groups.divisor() + group_) * problem_.queries + i;
        if constexpr (kPass != Pass::forward) {
          query.top = query_row(in_.statistics, i)[0];
          query.sum = query_row(in_.statistics, i)[1];
          query.expected = problem_.expected[query.number];
          query.d_bias = query_row(problem_.args.d_bias, i);
        }
      }
      memory_.queries[thread_in_block()] = query;
    }
    __syncthreads();
  }

  SAMEBITS_DEVICE bool writes_d_bias() const {
    return kPass == Pass::d_q && problem_.args.d_bias.data != nullptr && first_feature_ == 0;
  }

  // Whether the causal mask covers a whole tile, which then adds only zeros.
  SAMEBITS_DEVICE bool is_all_masked(int first_term) const {
    if (!in_.causal || writes_d_bias()) return false;
    int64_t head = first_query(first_term);
    return first_key(first_term) >= problem_.head_queries.take(head) + kSide;
  }

  // The same for the bias, once the tile's queries are described.
  SAMEBITS_DEVICE bool is_all_excluded(int first_term) const {
    if (in_.bias.data == nullptr || writes_d_bias()) return false;
    bool excluded = true;
#pragma unroll 1
    for (int p = 0; p < kPairs && excluded; ++p) {
      const Query<T>& query = query_of(p);
      const int key = key_of(p, first_term);
      excluded = query.position < 0 || key >= problem_.keys ||
                 query.bias[key * in_.bias.stride(3)] <= in_.exclusion_limit;
    }
    return __syncthreads_and(excluded ? 1 : 0) != 0;
  }

  // Returns false for a tile that can be skipped.
  SAMEBITS_DEVICE bool open_tile(int first_term) {
    if (is_all_masked(first_term)) return false;
    if constexpr (!kRowsAreQueries) describe_queries(first_term);
    return !is_all_excluded(first_term);
  }

  SAMEBITS_DEVICE void multiply(const Input<T>& of_queries, const Input<T>& of_keys, int first_term,
                                T (&sums)[kPairs]) {
    const T* query = query_row(of_queries, first_query(first_term) + loaded_row());
    const T* key = key_row(of_keys, first_key(first_term) + loaded_row());
    dot_products(memory_.tiles, kRowsAreQueries ? query : key, kRowsAreQueries ? key : query,
                 static_cast<int>(of_keys.size(3)), sums);
  }

  // Returns a bit for each masked pair.
  SAMEBITS_DEVICE uint32_t score(int first_term, T (&scores)[kPairs]) {
    multiply(in_.q, in_.k, first_term, scores);
    uint32_t masked = 0;
#pragma unroll
    for (int p = 0; p < kPairs; ++p) {
      const Query<T>& query = query_of(p);
      const int key = key_of(p, first_term);
      const bool absent = query.position < 0 || key >= problem_.keys;
      const T bias = absent || query.bias == nullptr ? 0 : query.bias[key * in_.bias.stride(3)];
      scores[p] = scores[p] * in_.scale + bias;
      if (absent || (in_.causal && key > query.position) || bias <= in_.exclusion_limit) {
        masked |= 1U << p;
      }
    }
    return masked;
  }

  SAMEBITS_DEVICE void find_maxima() {
    T tops[kEach] = {-kInfinity, -kInfinity, -kInfinity, -kInfinity};
#pragma unroll 1
    for (int first = 0; first < terms() && !is_all_masked(first); first += kSide) {
      if (is_all_excluded(first)) continue;
      T scores[kPairs];
      const uint32_t masked = score(first, scores);
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        if ((masked >> p & 1) == 0) tops[p / kEach] = spec::maximum(tops[p / kEach], scores[p]);
      }
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const T top = fold_lanes<Maximum<T>, kTeam>(tops[i]) + T(0);
      if (member() == 0) memory_.queries[own_row(i)].top = top;
    }
    __syncthreads();
  }

  // A bit for each pair that dropout removes.
  SAMEBITS_DEVICE uint32_t dropped_pairs(int first_term, uint32_t masked) const {
    uint32_t dropped = 0;
    if (in_.keep_probability == 1) return dropped;
#pragma unroll 1
    for (int p = 0; p < kPairs; ++p) {
      if ((masked >> p & 1) != 0) continue;
      const int64_t element = query_of(p).number * problem_.keys + key_of(p, first_term);
      const float uniform = spec::unit_uniform(spec::random_word(in_.dropout_key.get(), element));
      if (!(uniform < in_.keep_probability)) dropped |= 1U << p;
    }
    return dropped;
  }

  SAMEBITS_DEVICE void set_weights(int first_term, WeightSums& row_sums) {
    constexpr bool kWeighsByScoreGradient = kPass == Pass::d_q || kPass == Pass::d_k;
    T scores[kPairs];
    T d_probabilities[kPairs];
    const uint32_t masked = score(first_term, scores);
    if constexpr (kWeighsByScoreGradient) {
      multiply(problem_.args.d_out, in_.v, first_term, d_probabilities);
    }
    const uint32_t dropped = dropped_pairs(first_term, masked);
    __syncthreads();  // the last tile's weights may still be in use
#pragma unroll
    for (int p = 0; p < kPairs; ++p) {
      const Query<T>& query = query_of(p);
      const bool excluded = (masked >> p & 1) != 0 || query.top == -kInfinity;
      const T factor = (dropped >> p & 1) != 0 ? 0 : in_.keep_scale;
      T weight = excluded ? 0 : spec::exp(scores[p] - query.top);
      if constexpr (kPass == Pass::forward) {
        row_sums.add(p, weight);
      } else {
        weight /= query.sum;
      }
      if constexpr (kWeighsByScoreGradient) {
        weight *= d_probabilities[p] * factor - query.expected;
      } else {
        weight *= factor;
      }
      set_weight(memory_.tiles, p, excluded, weight);
      const int key = key_of(p, first_term);
      if (writes_d_bias() && query.position >= 0 && key < problem_.keys) {
        query.d_bias[key] = excluded ? 0 : weight;
      }
    }
  }

  SAMEBITS_DEVICE void write(const T* sums, const WeightSums& row_sums) const {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int row = first_row_ + own_row(i);
      T top = 0;
      T sum = 1;
      if constexpr (kPass == Pass::forward) {
        top = memory_.queries[own_row(i)].top;
        sum = row_sums.total(i, top);
        T* statistics = query_row(in_.statistics, row);
        if (statistics != nullptr && first_feature_ == 0 && member() < 2) {
          statistics[member()] = member() == 0 ? top : sum;
        }
      }
      T* out = written_row(row);
#pragma unroll
      for (int k = 0; k < 4 * kPanels; ++k) {
        const int feature = first_feature_ + k / 4 * kSide + 4 * member() + k % 4;
        if (out == nullptr || feature >= features()) continue;
        const T total = sums[k / 4 * kPairs + 4 * i + k % 4];
        if constexpr (kPass == Pass::forward) {
          out[feature] = top == -kInfinity ? 0 : total / sum;
        } else {
          out[feature] = kPass == Pass::d_v ? total : total * in_.scale;
        }
      }
    }
  }

  const AttentionProblem<T>& problem_;
  const AttentionArgs<T>& in_;
  AttentionMemory<T>& memory_;
  int64_t sample_;
  int64_t group_;
  int first_row_;
  int first_feature_;
};

template <class T, Pass kPass, int kPanels, class WeightSums>
struct AttentionKernel {
  static constexpr int kThreads = kBlockThreads;
  using Shared = AttentionMemory<T>;
  AttentionProblem<T> problem;

  SAMEBITS_DEVICE void operator()(Shared& memory) const {
    AttentionBlock<T, kPass, kPanels, WeightSums>(problem, memory).run();
  }
};

}  // namespace samebits::cuda::tiles

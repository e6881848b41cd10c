// A block of one head's queries against the keys that it may see: the step that attention.cc and
// attention_gradients.cc share among threads. It is GEMMs (gemm.h) around the row loops of
// simd/softmax.cc.
//
// Memory grows with the sequence's length and not its square. Excluded keys get a weight of zero.
// That equals the spec's result only for finite values, so a head that holds an infinity or a NaN
// runs by the spec instead.
#pragma once

#include <vector>

#include "cpu/packed_operand.h"
#include "spec/attention.h"

namespace samebits::cpu {

inline constexpr int64_t kQueryBlock = 48;

template <class T>
int64_t query_blocks(const AttentionArgs<T>& args) {
  return ceil_div(args.q.size(2), kQueryBlock);
}

// One head's rows, as a batch of one matrix.
template <class T>
View<T> matrix(const View<T>& view, int64_t sample, int64_t head) {
  return {&view(sample, head), {{1, 0}, view.layout[2], view.layout[3]}};
}

template <class T>
Output<T> matrix(T* data, int64_t rows, int64_t columns, int64_t stride) {
  return {data, {{1, 0}, {rows, stride}, {columns, 1}}};
}

// Rows of scores this far apart fall into different cache sets.
inline int64_t row_stride(int64_t keys) { return round_up(keys, 32) + 16; }

template <class T>
bool is_finite(const Machine& machine, const View<const T>& rows) {
  return machine.simd->loops<T>().are_finite(rows.data, rows.stride(1), rows.size(1), rows.size(2));
}

struct KeyRange {
  int64_t first = 0;  // a multiple of kPanelColumns
  int64_t end = 0;

  int64_t count() const { return end - first; }
};

// The keys that each block of queries needs. Where the order lets them move, those that the bias
// excludes at either end are left out. Heads and samples that share a bias share its search.
template <class T>
class NeededKeys {
 public:
  NeededKeys(const Machine& machine, const AttentionArgs<T>& args);

  // Under numerics 2, `first` must begin a block.
  KeyRange of(int64_t sample, int64_t head, int64_t first, int64_t count) const;

 private:
  const AttentionArgs<T>& args_;
  int64_t samples_ = 0, heads_ = 0;
  std::vector<KeyRange> ranges_;
};

// One head's keys and values, as the backward pass multiplies by them.
template <class T>
struct GradientOperands {
  GradientOperands(const Machine& machine, const Input<T>& keys, const Input<T>& values,
                   bool reused)
      : k(machine, keys, reused),
        k_transposed(machine, keys.transpose(1, 2), reused),
        v_transposed(machine, values.transpose(1, 2), reused) {}

  PackedOperand<T> k, k_transposed, v_transposed;
};

// What the gradients of k and v are summed from, with a row for each of some queries.
template <class T>
struct GradientTerms {
  Output<T> probabilities, d_scores;  // a column for each key from `first_key` on
  Output<T> q, d_out;
  int64_t first_key;

  GradientTerms rows(int64_t first, int64_t count) const {
    return {probabilities.narrow(1, first, count), d_scores.narrow(1, first, count),
            q.narrow(1, first, count), d_out.narrow(1, first, count), first_key};
  }
};

template <class T>
class QueryBlock {
 public:
  QueryBlock(const Machine& machine, const AttentionArgs<T>& args, const NeededKeys<T>& needed,
             int64_t sample, int64_t head, int64_t first, int64_t count)
      : machine_(machine),
        args_(args),
        sample_(sample),
        head_(head),
        first_(first),
        count_(count),
        keys_(needed.of(sample, head, first, count)) {}

  void forward(const PackedOperand<T>& k_transposed, const PackedOperand<T>& v, T* scratch);

  // Fills these queries' terms, whose columns cover their keys, and writes their own gradients.
  void backward(const AttentionGradientArgs<T>& gradients, const GradientOperands<T>& factors,
                const GradientTerms<T>& terms);

 private:
  template <class Element>
  View<Element> of(const View<Element>& view) const {
    return matrix(view, sample_, head_).narrow(1, first_, count_);
  }

  GemmOrder over_keys() const;
  ScoreRow<T> row(const Output<T>& scores, int64_t r);

  const Machine& machine_;
  const AttentionArgs<T>& args_;
  int64_t sample_;
  int64_t head_;
  int64_t first_;
  int64_t count_;
  KeyRange keys_;
  std::vector<T> bias_;
  std::vector<float> uniforms_;
  std::vector<T> factors_;
};

}  // namespace samebits::cpu

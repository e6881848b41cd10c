// Attention and its gradients, from GEMMs (gemm.h) and the row loops of simd/softmax.cc.
//
// A block of queries is taken against all keys, so memory grows with the sequence's length and not
// its square. Excluded keys get a weight of zero. That equals the spec's result only for finite
// values, so a head that holds an infinity or a NaN runs by the spec instead.
#include "spec/attention.h"

#include <vector>

#include "cpu/buffer.h"
#include "cpu/chain_tree.h"
#include "cpu/copy.h"
#include "cpu/packed_operand.h"
#include "spec/matmul.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kQueryBlock = 48;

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
int64_t row_stride(int64_t keys) { return round_up(keys, 32) + 16; }

template <class T>
bool is_finite(const Machine& machine, const View<const T>& rows) {
  return machine.simd->loops<T>().are_finite(rows.data, rows.stride(1), rows.size(1), rows.size(2));
}

// One head's keys and values, as the backward pass multiplies by them.
template <class T>
struct GradientOperands {
  PackedOperand<T> k, k_transposed, v_transposed;
};

// Consecutive queries of one head.
template <class T>
class Queries {
 public:
  Queries(const Machine& machine, const AttentionArgs<T>& args, int64_t sample, int64_t head,
          int64_t first, int64_t count)
      : machine_(machine),
        args_(args),
        sample_(sample),
        head_(head),
        first_(first),
        count_(count) {}

  // Later keys are excluded for all of these queries.
  int64_t keys() const { return visible(count_ - 1); }

  template <class Element>
  View<Element> of(const View<Element>& view) const {
    return matrix(view, sample_, head_).narrow(1, first_, count_);
  }

  void forward(const PackedOperand<T>& k_transposed, const PackedOperand<T>& v, T* scratch) {
    const Output<T> scores = matrix(scratch, count_, keys(), row_stride(keys()));
    const Output<T> out = of(args_.out);
    k_transposed.multiply(of(args_.q), scores, args_.scale);
    for (int64_t r = 0; r < count_; ++r) machine_.simd->loops<T>().attention_row(row(scores, r));
    v.multiply(scores, out);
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

  // Fills these queries' rows of the two matrices, which cover at least keys(), and writes d_q.
  void backward(const AttentionGradientArgs<T>& gradients, const GradientOperands<T>& factors,
                const Input<T>& q, const Input<T>& d_out, const Output<T>& probabilities,
                const Output<T>& d_scores) {
    const Output<T> own_d_scores = d_scores.narrow(2, 0, keys());
    factors.k_transposed.multiply(q, probabilities.narrow(2, 0, keys()), args_.scale);
    factors.v_transposed.multiply(d_out, own_d_scores);
    T expected[kQueryBlock];
    run(machine_, SumArgs<T>{Term::product, lines_of(d_out, 0b100),
                             lines_of(Input<T>(of(args_.out)), 0b100), nullptr, expected});
    for (int64_t r = 0; r < count_; ++r) {
      machine_.simd->loops<T>().attention_gradient_row(row(probabilities, r), &d_scores(0, r),
                                                       expected[r]);
      if (gradients.d_bias.data == nullptr) continue;
      T* d_bias = &gradients.d_bias(sample_, head_, first_ + r);
      std::fill(std::copy_n(&d_scores(0, r), keys(), d_bias), d_bias + args_.k.size(2), T(0));
    }
    factors.k.multiply(own_d_scores, of(gradients.d_q), args_.scale);
  }

 private:
  int64_t visible(int64_t row) const {
    return args_.causal ? lesser(first_ + row + 1, args_.k.size(2)) : args_.k.size(2);
  }

  ScoreRow<T> row(const Output<T>& scores, int64_t r) {
    const int64_t query = first_ + r;
    ScoreRow<T> row{&scores(0, r), nullptr,        nullptr,
                    visible(r),    scores.size(2), &args_.statistics(sample_, head_, query)};
    if (args_.bias.data != nullptr) {
      row.bias = &args_.bias(sample_, head_, query);
      if (const int64_t stride = args_.bias.stride(3); stride != 1) {
        bias_.resize(keys());
        for (int64_t j = 0; j < row.visible; ++j) bias_[j] = row.bias[j * stride];
        row.bias = bias_.data();
      }
    }
    if (args_.keep_probability != 1 || args_.keep_scale != 1) {
      uniforms_.resize(row.visible);
      factors_.resize(row.visible);
      const int64_t element = ((sample_ * args_.q.size(1) + head_) * args_.q.size(2) + query);
      machine_.simd->random(false, args_.dropout_key.get(), element * args_.k.size(2), row.visible,
                            uniforms_.data());
      const float probability = args_.keep_probability;
      const T scale = args_.keep_scale;
      for (int64_t j = 0; j < row.visible; ++j)
        factors_[j] = uniforms_[j] < probability ? scale : 0;
      row.factors = factors_.data();
    }
    return row;
  }

  const Machine& machine_;
  const AttentionArgs<T>& args_;
  int64_t sample_;
  int64_t head_;
  int64_t first_;
  int64_t count_;
  std::vector<T> bias_;
  std::vector<float> uniforms_;
  std::vector<T> factors_;
};

// The gradients of one head of k and v, and of the queries that read it.
template <class T>
class GroupGradient {
 public:
  GroupGradient(const Machine& machine, const AttentionGradientArgs<T>& gradients, int64_t sample,
                int64_t group)
      : machine_(machine),
        gradients_(gradients),
        args_(gradients.forward),
        sample_(sample),
        group_(group),
        first_head_(group * args_.heads_per_group()),
        queries_(args_.q.size(2)),
        keys_(args_.k.size(2)) {}

  bool can_be_tuned() const {
    bool finite = machine_.simd != nullptr && is_finite(machine_, matrix(args_.k, sample_, group_));
    for (int64_t head = first_head_; head < first_head_ + args_.heads_per_group(); ++head) {
      finite = finite && is_finite(machine_, matrix(args_.q, sample_, head)) &&
               is_finite(machine_, matrix(gradients_.d_out, sample_, head));
    }
    return finite;
  }

  void run_by_spec() const {
    const int64_t features = args_.k.size(3);
    const int64_t width = this->width();
    std::vector<spec::ChainSum<T>> sums(keys_ * width);
    std::vector<T> probabilities(keys_);
    std::vector<T> d_scores(keys_);
    for (int64_t r = 0; r < args_.heads_per_group() * queries_; ++r) {
      const spec::AttentionRow<T> row(args_, sample_, first_head_ + r / queries_, r % queries_);
      row.backward(gradients_, probabilities.data(), d_scores.data());
      for (int64_t j = 0; j < keys_; ++j) {
        for (int64_t f = 0; f < features; ++f) {
          row.add_term(sums[j * width + f], d_scores[j], args_.q, j, f);
        }
        for (int64_t f = features; f < width; ++f) {
          row.add_term(sums[j * width + f], probabilities[j], gradients_.d_out, j, f - features);
        }
      }
    }
    store_each([&](int64_t element) { return sums[element].total(); });
  }

  // Each 256 of the (head, query) rows are one chain of d_k and d_v.
  int64_t chains() const { return ceil_div(rows(), kChainLength); }
  // The number of sums: [key, features of k and then of v].
  int64_t sums() const { return keys_ * width(); }

  void run_tuned() const {
    const Buffer<T> totals = allocate<T>(sums());
    if (chains() == 1) {
      sum_chain(0, totals.get());
      return store(totals.get());
    }
    ChainTree<T> tree(sums());
    for (int64_t chain = 0; chain < chains(); ++chain) {
      sum_chain(chain, totals.get());
      tree.add(totals.get());
    }
    store(tree.finish());
  }

  // Also writes the rows' own gradients.
  void sum_chain(int64_t chain, T* totals) const {
    const int64_t features = args_.k.size(3);
    const int64_t first = chain * kChainLength;
    const int64_t count = lesser(kChainLength, rows() - first);
    const int64_t keys =
        args_.causal ? lesser(keys_, lesser(first % queries_ + count, queries_)) : keys_;
    const int64_t values = args_.v.size(3);
    const int64_t stride = row_stride(keys);
    const Buffer<T> memory = allocate<T>(count * (2 * stride + width()));
    T* copies = &memory[2 * count * stride];
    const ChainRows own{matrix(&memory[0], count, keys, stride),
                        matrix(&memory[count * stride], count, keys, stride),
                        matrix(copies, count, features, features),
                        matrix(copies + count * features, count, values, values)};
    fill_rows(first, own);
    run(machine_, MatmulArgs<T>{own.d_scores.transpose(1, 2), own.q,
                                matrix(totals, keys, features, width())});
    run(machine_, MatmulArgs<T>{own.probabilities.transpose(1, 2), own.d_out,
                                matrix(totals + features, keys, values, width())});
    std::fill(totals + keys * width(), totals + sums(), T(0));
  }

  void store(const T* totals) const {
    store_each([totals](int64_t element) { return totals[element] + T(0); });
  }

 private:
  // The operands of one chain, each with a row for every (head, query).
  struct ChainRows {
    Output<T> probabilities, d_scores, q, d_out;
  };

  int64_t rows() const { return args_.heads_per_group() * queries_; }
  int64_t width() const { return args_.k.size(3) + args_.v.size(3); }

  void fill_rows(int64_t first, const ChainRows& own) const {
    const int64_t count = own.q.size(1);
    const Input<T> k = matrix(args_.k, sample_, group_).narrow(1, 0, own.d_scores.size(2));
    const Input<T> v = matrix(args_.v, sample_, group_).narrow(1, 0, own.d_scores.size(2));
    const bool reused = count > kQueryBlock;
    const GradientOperands<T> factors{{machine_, k, reused},
                                      {machine_, k.transpose(1, 2), reused},
                                      {machine_, v.transpose(1, 2), reused}};
    for (int64_t done = 0, part = 0; done < count; done += part) {
      const int64_t head = first_head_ + (first + done) / queries_;
      const int64_t query = (first + done) % queries_;
      part = lesser(kQueryBlock, lesser(count - done, queries_ - query));
      const auto cut = [&](const Output<T>& all) { return all.narrow(1, done, part); };
      Queries<T> queries(machine_, args_, sample_, head, query, part);
      copy(machine_, cut(own.q), queries.of(args_.q));
      copy(machine_, cut(own.d_out), queries.of(gradients_.d_out));
      queries.backward(gradients_, factors, cut(own.q), cut(own.d_out), cut(own.probabilities),
                       cut(own.d_scores));
    }
  }

  template <class Total>
  void store_each(const Total& total) const {
    const int64_t k_features = args_.k.size(3);
    const int64_t v_features = args_.v.size(3);
    const T scale = args_.scale;
    for (int64_t j = 0; j < keys_; ++j) {
      const int64_t first = j * (k_features + v_features);
      T* d_k = &gradients_.d_k(sample_, group_, j);
      T* d_v = &gradients_.d_v(sample_, group_, j);
      for (int64_t f = 0; f < k_features; ++f) d_k[f] = total(first + f) * scale;
      for (int64_t f = 0; f < v_features; ++f) d_v[f] = total(first + k_features + f);
    }
  }

  const Machine& machine_;
  const AttentionGradientArgs<T>& gradients_;
  const AttentionArgs<T>& args_;
  int64_t sample_;
  int64_t group_;
  int64_t first_head_;
  int64_t queries_;
  int64_t keys_;
};

// For fewer groups than threads: each thread sums one chain, and the chains are added in waves.
template <class T>
void run_in_waves(const Machine& machine, const std::vector<GroupGradient<T>>& groups) {
  const int64_t chains = groups[0].chains();
  const int64_t sums = groups[0].sums();
  const int64_t tasks = std::ssize(groups) * chains;
  const int64_t wave = lesser(machine.pool.threads(), tasks);
  const Buffer<T> totals = allocate<T>(wave * sums);
  std::vector<ChainTree<T>> trees(groups.size(), ChainTree<T>(sums));
  for (int64_t first = 0; first < tasks; first += wave) {
    const int64_t end = lesser(first + wave, tasks);
    parallel_tasks(machine.pool, end - first, sums * kChainLength, [&](int64_t i) {
      groups[(first + i) / chains].sum_chain((first + i) % chains, &totals[i * sums]);
    });
    const int64_t first_group = first / chains;
    parallel_each(machine.pool, ceil_div(end, chains) - first_group, sums, [&](int64_t i) {
      const int64_t group = first_group + i;
      const int64_t last = (group + 1) * chains;
      for (int64_t task = std::max(first, last - chains); task < lesser(end, last); ++task) {
        trees[group].add(&totals[(task - first) * sums]);
      }
      if (last <= end) groups[group].store(trees[group].finish());
    });
  }
}

template <class T>
int64_t query_blocks(const AttentionArgs<T>& args) {
  return ceil_div(args.q.size(2), kQueryBlock);
}

// Of the blocks of queries that read one head of k and v, every `parts`th from `part` on. Taking
// turns evens out the work under a causal mask.
template <class T>
void forward_part(const Machine& machine, const AttentionArgs<T>& args, int64_t sample,
                  int64_t group, int64_t part, int64_t parts) {
  const Input<T> k = matrix(args.k, sample, group);
  const Input<T> v = matrix(args.v, sample, group);
  const int64_t queries = args.q.size(2);
  const int64_t blocks = args.heads_per_group() * query_blocks(args);
  const bool masks = args.causal || args.bias.data != nullptr;
  const bool tuned = machine.simd != nullptr && (!masks || is_finite(machine, v));
  const bool reused = tuned && part + parts < blocks && queries > kMaxGemvRows;
  const PackedOperand<T> k_transposed(machine, k.transpose(1, 2), reused);
  const PackedOperand<T> values(machine, v, reused);
  const Buffer<T> scratch = allocate<T>(lesser(queries, kQueryBlock) * row_stride(k.size(1)));
  for (int64_t block = part; block < blocks; block += parts) {
    const int64_t head = group * args.heads_per_group() + block / query_blocks(args);
    const int64_t first = block % query_blocks(args) * kQueryBlock;
    const int64_t count = lesser(kQueryBlock, queries - first);
    if (tuned) {
      Queries<T>(machine, args, sample, head, first, count)
          .forward(k_transposed, values, scratch.get());
      continue;
    }
    for (int64_t query = first; query < first + count; ++query) {
      spec::AttentionRow<T>(args, sample, head, query).forward(scratch.get());
    }
  }
}

}  // namespace

template <class T>
void run(const Machine& machine, const AttentionArgs<T>& args) {
  if (args.statistics.layout.count() == 0) return;
  const int64_t groups = args.k.size(1);
  const int64_t all_groups = args.k.size(0) * groups;
  const int64_t blocks = args.heads_per_group() * query_blocks(args);
  // Each part packs the keys again, so there are only enough to keep the threads evenly busy.
  const int64_t threads = machine.pool.threads();
  const int64_t parts = threads == 1 ? 1 : lesser(blocks, ceil_div(4 * threads, all_groups));
  const int64_t work =
      blocks / parts * lesser(args.q.size(2), kQueryBlock) * args.k.size(2) * (1 + args.q.size(3));
  parallel_tasks(machine.pool, all_groups * parts, work, [&](int64_t task) {
    forward_part(machine, args, task / parts / groups, task / parts % groups, task % parts, parts);
  });
}

template <class T>
void run(const Machine& machine, const AttentionGradientArgs<T>& args) {
  const Input<T>& k = args.forward.k;
  const int64_t work = args.forward.q.size(2) * k.size(2) * (1 + k.size(3));
  std::vector<GroupGradient<T>> groups;
  groups.reserve(k.size(0) * k.size(1));
  for (int64_t i = 0; i < k.size(0) * k.size(1); ++i) {
    groups.emplace_back(machine, args, i / k.size(1), i % k.size(1));
  }
  if (!groups.empty() && std::ssize(groups) < machine.pool.threads() && groups[0].chains() > 1 &&
      std::all_of(groups.begin(), groups.end(), std::mem_fn(&GroupGradient<T>::can_be_tuned))) {
    return run_in_waves(machine, groups);
  }
  parallel_tasks(machine.pool, std::ssize(groups), work, [&](int64_t i) {
    groups[i].can_be_tuned() ? groups[i].run_tuned() : groups[i].run_by_spec();
  });
}

SAMEBITS_FLOAT32(SAMEBITS_CPU_KERNEL, AttentionArgs)
SAMEBITS_FLOAT32(SAMEBITS_CPU_KERNEL, AttentionGradientArgs)

}  // namespace samebits::cpu

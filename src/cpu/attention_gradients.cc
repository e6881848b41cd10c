// Attention's backward pass. Blocks of queries (query_block.h) write their own gradients, and leave
// the terms from which two more GEMMs sum those of the keys and values.
#include "cpu/chain_tree.h"
#include "cpu/query_block.h"

namespace samebits::cpu {
namespace {

// The gradients of one head of k and v, and of the queries that read it.
template <class T>
class GroupGradient {
 public:
  GroupGradient(const Machine& machine, const AttentionGradientArgs<T>& gradients,
                const NeededKeys<T>& needed, int64_t sample, int64_t group)
      : machine_(machine),
        gradients_(gradients),
        args_(gradients.forward),
        needed_(needed),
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
    std::vector sums(keys_ * width, spec::PositionSum<T>(args_.order));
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
    if (args_.order == AttentionOrder::ignores_zeros) return run_in_one_chain();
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
    const Buffer<T> memory = allocate<T>(terms_size(count, keys));
    const GradientTerms<T> own = terms_in(memory.get(), count, {0, keys});
    const GradientOperands<T> factors = operands(keys, count > kQueryBlock);
    for (int64_t done = 0, part = 0; done < count; done += part) {
      const int64_t head = first_head_ + (first + done) / queries_;
      const int64_t query = (first + done) % queries_;
      part = lesser(kQueryBlock, lesser(count - done, queries_ - query));
      QueryBlock<T>(machine_, args_, needed_, sample_, head, query, part)
          .backward(gradients_, factors, own.rows(done, part));
    }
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
  int64_t rows() const { return args_.heads_per_group() * queries_; }
  int64_t width() const { return args_.k.size(3) + args_.v.size(3); }

  int64_t terms_size(int64_t rows, int64_t keys) const {
    return rows * (2 * row_stride(keys) + width());
  }

  GradientTerms<T> terms_in(T* memory, int64_t rows, KeyRange keys) const {
    const int64_t stride = row_stride(keys.count());
    const int64_t features = args_.k.size(3);
    const int64_t values = args_.v.size(3);
    T* copies = memory + 2 * rows * stride;
    return {matrix(memory, rows, keys.count(), stride),
            matrix(memory + rows * stride, rows, keys.count(), stride),
            matrix(copies, rows, features, features),
            matrix(copies + rows * features, rows, values, values), keys.first};
  }

  GradientOperands<T> operands(int64_t keys, bool reused) const {
    return {machine_, matrix(args_.k, sample_, group_).narrow(1, 0, keys),
            matrix(args_.v, sample_, group_).narrow(1, 0, keys), reused};
  }

  // Each key's chain goes on through one wave of blocks after another. Any threads that are free
  // share a wave's blocks, and then its keys.
  void run_in_one_chain() const {
    const int64_t features = args_.k.size(3);
    // Blocks that may need different keys waste less in short waves.
    const int64_t blocks = std::max(machine_.pool.threads(), args_.bias.data == nullptr ? 4 : 2);
    const int64_t wave = lesser(queries_, blocks * kQueryBlock);
    const Buffer<T> memory = allocate<T>(terms_size(wave, keys_));
    const GradientOperands<T> factors = operands(keys_, rows() > kQueryBlock);
    std::vector<T> totals(sums());
    for (int64_t head = first_head_; head < first_head_ + args_.heads_per_group(); ++head) {
      for (int64_t first = 0; first < queries_; first += wave) {
        const int64_t count = lesser(wave, queries_ - first);
        const KeyRange keys = keys_for(head, first, first + count);
        const GradientTerms<T> terms = terms_in(memory.get(), count, keys);
        const int64_t work = kQueryBlock * keys.count() * (1 + features);
        parallel_tasks(machine_.pool, ceil_div(count, kQueryBlock), work, [&](int64_t block) {
          const int64_t row = block * kQueryBlock;
          const int64_t part = lesser(kQueryBlock, count - row);
          QueryBlock<T>(machine_, args_, needed_, sample_, head, first + row, part)
              .backward(gradients_, factors, terms.rows(row, part));
        });
        const auto add = [&](const Output<T>& weights, const Output<T>& of, int64_t column) {
          T* own = totals.data() + keys.first * width() + column;
          multiply_in_order<T>(
              machine_,
              {weights.transpose(1, 2), of, matrix(own, keys.count(), of.size(2), width())},
              head == first_head_ && first == 0 ? GemmOrder::one_chain
                                                : GemmOrder::continued_chain);
        };
        add(terms.d_scores, terms.q, 0);
        add(terms.probabilities, terms.d_out, features);
      }
    }
    store(totals.data());
  }

  KeyRange keys_for(int64_t head, int64_t first_query, int64_t end) const {
    KeyRange all;
    for (int64_t query = first_query; query < end; query += kQueryBlock) {
      const KeyRange own = needed_.of(sample_, head, query, lesser(kQueryBlock, end - query));
      if (own.count() == 0) continue;
      all = {all.count() == 0 ? own.first : lesser(all.first, own.first),
             std::max(all.end, own.end)};
    }
    return all;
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
  const NeededKeys<T>& needed_;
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

}  // namespace

template <class T>
void run(const Machine& machine, const AttentionGradientArgs<T>& args) {
  const Input<T>& k = args.forward.k;
  const int64_t work = args.forward.q.size(2) * k.size(2) * (1 + k.size(3));
  const NeededKeys<T> needed(machine, args.forward);
  std::vector<GroupGradient<T>> groups;
  groups.reserve(k.size(0) * k.size(1));
  for (int64_t i = 0; i < k.size(0) * k.size(1); ++i) {
    groups.emplace_back(machine, args, needed, i / k.size(1), i % k.size(1));
  }
  if (!groups.empty() && std::ssize(groups) < machine.pool.threads() && groups[0].chains() > 1 &&
      std::all_of(groups.begin(), groups.end(), std::mem_fn(&GroupGradient<T>::can_be_tuned))) {
    if (args.forward.order == AttentionOrder::by_position) return run_in_waves(machine, groups);
    const IeeeScope scope;
    for (const GroupGradient<T>& group : groups) group.run_tuned();
    return;
  }
  parallel_tasks(machine.pool, std::ssize(groups), work, [&](int64_t i) {
    groups[i].can_be_tuned() ? groups[i].run_tuned() : groups[i].run_by_spec();
  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, AttentionGradientArgs)

}  // namespace samebits::cpu

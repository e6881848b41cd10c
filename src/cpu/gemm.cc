// Runs a GEMM as gemm_plan.cc cuts it: one task for each block of the output or, with split-K, for
// each part of a block's k. The parts are whole nodes of the chain sum, so splitting changes no
// bit.
#include "cpu/gemm.h"

#include "cpu/buffer.h"
#include "cpu/chain_tree.h"
#include "cpu/copy.h"
#include "cpu/cursor.h"
#include "cpu/gemm_plan.h"

namespace samebits::cpu {
namespace {

template <class T>
struct Workspace {
  alignas(64) T totals[kMaxBlockRows * (kMaxBlockColumns<T> + kMaxLanes)];
  alignas(64) T bias[kMaxBlockRows * kMaxBlockColumns<T>];  // one that needs gathering
};

template <class T>
Workspace<T>& thread_workspace() {
  thread_local const Buffer<Workspace<T>> workspace = allocate<Workspace<T>>(1);
  return workspace[0];
}

// One block of the output, on one thread.
template <class S>
class Block {
  using T = Compute<S>;
  static constexpr bool kNarrows = !std::is_same_v<S, T>;

 public:
  Block(const Simd& simd, const Gemm<S>& problem, const GemmPlan& plan, int64_t index)
      : simd_(simd), problem_(problem), place_(plan.place(index)), stride_(totals_stride(plan)) {}

  // Tiles walk down the totals, so their rows too must not alias in the cache.
  static int64_t totals_stride(const GemmPlan& plan) {
    return plan.block_columns +
           (plan.block_columns % (kMaxBlockColumns<T> / 2) == 0 ? kLineElements<T> : 0);
  }

  int64_t size() const { return place_.rows * stride_; }

  // The totals over [begin, end), which starts an aligned node, in this thread's workspace.
  T* sum(int64_t begin, int64_t end) {
    if (end - begin <= kGroupDepth) return sum_group(begin, end);
    ChainTree<T> tree(size());
    for (int64_t at = begin; at < end; at += kGroupDepth) {
      tree.add(sum_group(at, lesser(at + kGroupDepth, end)));
    }
    std::copy_n(tree.finish(), size(), work_.totals);
    return work_.totals;
  }

  // The last chain's tiles write their results at once, where one group is all of the sum.
  void sum_and_store(int64_t depth) {
    const bool has_tree = problem_.order == GemmOrder::chain_sum && depth > kGroupDepth;
    if (depth == 0 || has_tree) return store(sum(0, depth));
    if (problem_.order == GemmOrder::continued_chain) load_totals();
    store_with(work_.totals, [&](const Epilogue<T>& epilogue) { sum_group(0, depth, &epilogue); });
  }

  // Scales the totals, adds the bias and writes the result. Overwrites `totals`.
  void store(T* totals) {
    store_with(totals, [&](const Epilogue<T>& epilogue) {
      simd_.loops<T>().apply_epilogue(epilogue, totals, stride_, place_.rows);
    });
  }

 private:
  void load_totals() {
    const GemmOutput<S>& out = problem_.out;
    int64_t rows[kMaxBlockRows];
    int64_t own_rows[kMaxBlockRows];
    int64_t columns[kMaxBlockColumns<T>];
    Cursor(out.rows, place_.first_row).take_offsets(place_.rows, rows);
    Cursor(out.columns, place_.first_column).take_offsets(place_.columns, columns);
    fill_offsets(own_rows, place_.rows, stride_);
    simd_.storage<S>().pack({work_.totals, own_rows},
                            {out.data + out.batch.offset(place_.batch), rows}, place_.rows, columns,
                            place_.columns);
  }

  // Results that the epilogue cannot write in place pass through `staging`.
  template <class Write>
  void store_with(T* staging, const Write& write) {
    const GemmOutput<S>& out = problem_.out;
    int64_t rows[kMaxBlockRows];
    int64_t columns[kMaxBlockColumns<T>];
    int64_t bias_rows[kMaxBlockRows];
    Cursor(out.rows, place_.first_row).take_offsets(place_.rows, rows);
    Cursor cursor(out.columns, place_.first_column);
    S* to = out.data + out.batch.offset(place_.batch);
    Epilogue<T> epilogue{{}, place_.columns, problem_.scale, {}, {}};
    if (problem_.bias.data != nullptr) find_bias(epilogue, bias_rows);
    if constexpr (!kNarrows) {
      epilogue.out = {to + cursor.offset(), rows};
      if (cursor.is_adjacent(place_.columns)) return write(epilogue);
    }
    static_assert(kLowBlockRows <= kMaxSpread && kMaxBlockColumns<T> <= kMaxSpread);
    assert(place_.rows <= kLowBlockRows);
    int64_t own_rows[kLowBlockRows];
    fill_offsets(own_rows, place_.rows, stride_);
    epilogue.out = {staging, own_rows};
    write(epilogue);
    cursor.take_offsets(place_.columns, columns);
    spread(simd_, to, {rows, columns}, staging, stride_, place_.rows, place_.columns);
  }

  // At most 16 chains, added in order, or one of any length.
  T* sum_group(int64_t begin, int64_t end, const Epilogue<T>* epilogue = nullptr) {
    if (begin == end) {
      std::fill_n(work_.totals, size(), T(0));
    } else {
      run_macrokernel(simd_, problem_, place_, begin, end, {work_.totals, stride_, epilogue});
    }
    return work_.totals;
  }

  void find_bias(Epilogue<T>& epilogue, int64_t* rows) {
    const GemmOutput<const S>& bias = problem_.bias;
    const S* data = bias.data + bias.batch.offset(place_.batch);
    Cursor(bias.rows, place_.first_row).take_offsets(place_.rows, rows);
    Cursor cursor(bias.columns, place_.first_column);
    epilogue.bias_varies_by_column = cursor.stride() != 0 || cursor.run() < place_.columns;
    if constexpr (!kNarrows) {
      epilogue.bias = {data + cursor.offset(), rows};
      if (!epilogue.bias_varies_by_column || cursor.is_adjacent(place_.columns)) return;
    }
    int64_t columns[kMaxBlockColumns<T>];
    int64_t packed_rows[kMaxBlockRows];
    cursor.take_offsets(place_.columns, columns);
    fill_offsets(packed_rows, place_.rows, kMaxBlockColumns<T>);
    simd_.storage<S>().pack({work_.bias, packed_rows}, {data, rows}, place_.rows, columns,
                            place_.columns);
    std::copy_n(packed_rows, place_.rows, rows);
    epilogue.bias = {work_.bias, rows};
  }

  const Simd& simd_;
  const Gemm<S>& problem_;
  Workspace<T>& work_ = thread_workspace<T>();
  BlockPlace place_;
  int64_t stride_;
};

}  // namespace

template <class S>
void gemm(const Machine& machine, Gemm<S> problem) {
  using T = Compute<S>;
  const GemmOutput<S>& out = problem.out;
  if (out.batch.count() * out.rows.count() * out.columns.count() == 0) return;
  const Simd& simd = *machine.simd;
  orient(problem, simd);
  const GemmPlan plan = plan_gemm(problem, simd, machine.pool.threads());
  const int64_t block_size = plan.block_rows * Block<S>::totals_stride(plan);
  const int64_t work = block_size * (1 + lesser(plan.span, plan.depth) / 4);
  const int64_t nodes = plan.nodes();
  if (nodes == 1) {
    return parallel_tasks(machine.pool, plan.blocks(), work, [&](int64_t index) {
      Block<S>(simd, problem, plan, index).sum_and_store(plan.depth);
    });
  }
  const Buffer<T> partial = allocate<T>(plan.blocks() * nodes * block_size);
  parallel_tasks(machine.pool, plan.blocks() * nodes, work, [&](int64_t task) {
    const int64_t index = task % plan.blocks();
    const int64_t node = task / plan.blocks();
    Block<S> block(simd, problem, plan, index);
    const T* totals = block.sum(node * plan.span, lesser((node + 1) * plan.span, plan.depth));
    std::copy_n(totals, block.size(), &partial[(index * nodes + node) * block_size]);
  });
  parallel_each(machine.pool, plan.blocks(), nodes * block_size, [&](int64_t index) {
    Block<S> block(simd, problem, plan, index);
    ChainTree<T> tree(block.size());
    for (int64_t node = 0; node < nodes; ++node) {
      tree.add(&partial[(index * nodes + node) * block_size]);
    }
    block.store(tree.finish());
  });
}

SAMEBITS_INSTANTIATE_STORED(gemm)

}  // namespace samebits::cpu

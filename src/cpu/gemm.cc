#include "cpu/gemm.h"

#include "cpu/buffer.h"
#include "cpu/chain_tree.h"
#include "cpu/gemm_plan.h"
#include "cpu/copy.h"
#include "cpu/cursor.h"

namespace samebits::cpu {
namespace {

struct Workspace {
  alignas(64) float totals[kMaxBlockRows * (kMaxBlockColumns + kMaxLanes)];
  alignas(64) float bias[kMaxBlockRows * kMaxBlockColumns];  // one that needs gathering
};

Workspace& thread_workspace() {
  thread_local const Buffer<Workspace> workspace = allocate<Workspace>(1);
  return workspace[0];
}

// One block of the output, on one thread.
class Block {
 public:
  Block(const Simd& simd, const Gemm& problem, const GemmPlan& plan, int64_t index)
      : simd_(simd), problem_(problem), place_(plan.place(index)), stride_(totals_stride(plan)) {}

  // Tiles walk down the totals, so their rows too must not alias in the cache.
  static int64_t totals_stride(const GemmPlan& plan) {
    return plan.block_columns + (plan.block_columns % 128 == 0 ? kMaxLanes : 0);
  }

  int64_t size() const { return place_.rows * stride_; }

  // The totals over [begin, end), which starts an aligned node, in this thread's workspace.
  float* sum(int64_t begin, int64_t end) {
    if (end - begin <= kGroupDepth) return sum_group(begin, end);
    ChainTree tree(size());
    for (int64_t at = begin; at < end; at += kGroupDepth) {
      tree.add(sum_group(at, lesser(at + kGroupDepth, end)));
    }
    std::copy_n(tree.finish(), size(), work_.totals);
    return work_.totals;
  }

  // The last chain's tiles write their results at once, where one group is all of the sum.
  void sum_and_store(int64_t depth) {
    if (depth == 0 || depth > kGroupDepth) return store(sum(0, depth));
    store_with(work_.totals, [&](const Epilogue& finish) { sum_group(0, depth, &finish); });
  }

  // Scales the totals, adds the bias and writes the result. Overwrites `totals`.
  void store(float* totals) {
    store_with(totals,
               [&](const Epilogue& finish) { simd_.finish(finish, totals, stride_, place_.rows); });
  }

 private:
  // Results whose columns are not adjacent pass through `staging`.
  template <class Write>
  void store_with(float* staging, const Write& write) {
    const GemmOutput<float>& out = problem_.out;
    int64_t rows[kMaxBlockRows];
    int64_t columns[kMaxBlockColumns];
    int64_t bias_rows[kMaxBlockRows];
    Cursor(out.rows, place_.first_row).take_offsets(place_.rows, rows);
    Cursor cursor(out.columns, place_.first_column);
    float* to = out.data + out.batch.offset(place_.batch);
    Epilogue finish{{to + cursor.offset(), rows}, place_.columns, problem_.scale, {}, {}};
    if (problem_.bias.data != nullptr) find_bias(finish, bias_rows);
    if (cursor.is_adjacent(place_.columns)) return write(finish);
    static_assert(kLowBlockRows <= kMaxSpread && kMaxBlockColumns <= kMaxSpread);
    assert(place_.rows <= kLowBlockRows);
    int64_t own_rows[kLowBlockRows];
    fill_offsets(own_rows, place_.rows, stride_);
    finish.out = {staging, own_rows};
    write(finish);
    cursor.take_offsets(place_.columns, columns);
    spread(simd_, to, {rows, columns}, staging, stride_, place_.rows, place_.columns);
  }

  // At most 16 chains, added in order.
  float* sum_group(int64_t begin, int64_t end, const Epilogue* finish = nullptr) {
    if (begin == end) {
      std::fill_n(work_.totals, size(), 0.0F);
    } else {
      run_macrokernel(simd_, problem_, place_, begin, end, {work_.totals, stride_, finish});
    }
    return work_.totals;
  }

  void find_bias(Epilogue& finish, int64_t* rows) {
    const GemmOutput<const float>& bias = problem_.bias;
    const float* data = bias.data + bias.batch.offset(place_.batch);
    Cursor(bias.rows, place_.first_row).take_offsets(place_.rows, rows);
    Cursor cursor(bias.columns, place_.first_column);
    finish.bias = {data + cursor.offset(), rows};
    finish.bias_varies_by_column = cursor.stride() != 0 || cursor.run() < place_.columns;
    if (!finish.bias_varies_by_column || cursor.is_adjacent(place_.columns)) return;
    int64_t columns[kMaxBlockColumns];
    int64_t packed_rows[kMaxBlockRows];
    cursor.take_offsets(place_.columns, columns);
    fill_offsets(packed_rows, place_.rows, kMaxBlockColumns);
    simd_.gather({work_.bias, packed_rows}, {data, rows}, place_.rows, columns, place_.columns);
    std::copy_n(packed_rows, place_.rows, rows);
    finish.bias.data = work_.bias;
  }

  const Simd& simd_;
  const Gemm& problem_;
  Workspace& work_ = thread_workspace();
  BlockPlace place_;
  int64_t stride_;
};

}  // namespace

void gemm(const Machine& machine, Gemm problem) {
  const GemmOutput<float>& out = problem.out;
  if (out.batch.count() * out.rows.count() * out.columns.count() == 0) return;
  const Simd& simd = *machine.simd;
  orient(problem, simd);
  const GemmPlan plan = plan_gemm(problem, simd, machine.pool.threads());
  const int64_t block_size = plan.block_rows * Block::totals_stride(plan);
  const int64_t work = block_size * (1 + lesser(plan.span, plan.depth) / 4);
  const int64_t nodes = plan.nodes();
  if (nodes == 1) {
    return parallel_tasks(machine.pool, plan.blocks(), work, [&](int64_t index) {
      Block(simd, problem, plan, index).sum_and_store(plan.depth);
    });
  }
  const Buffer<float> partial = allocate(plan.blocks() * nodes * block_size);
  parallel_tasks(machine.pool, plan.blocks() * nodes, work, [&](int64_t task) {
    const int64_t index = task % plan.blocks();
    const int64_t node = task / plan.blocks();
    Block block(simd, problem, plan, index);
    const float* totals = block.sum(node * plan.span, lesser((node + 1) * plan.span, plan.depth));
    std::copy_n(totals, block.size(), &partial[(index * nodes + node) * block_size]);
  });
  parallel_each(machine.pool, plan.blocks(), nodes * block_size, [&](int64_t index) {
    Block block(simd, problem, plan, index);
    ChainTree tree(block.size());
    for (int64_t node = 0; node < nodes; ++node) {
      tree.add(&partial[(index * nodes + node) * block_size]);
    }
    block.store(tree.finish());
  });
}

}  // namespace samebits::cpu

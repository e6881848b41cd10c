#include "cpu/contraction.h"

#include "cpu/buffer.h"
#include "cpu/chain_tree.h"
#include "cpu/contraction_plan.h"
#include "cpu/copy.h"
#include "cpu/cursor.h"
#include "spec/matmul.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kMaxPanelWidth = int64_t{kMaxLanes} * kMaxTileVectors;
// Rows this far apart fall into different cache sets.
constexpr int64_t kPackedRowStride = kChainLength + 16;
constexpr int64_t kCacheAliasing = 256;

struct Workspace {
  alignas(64) float panel[kChainLength * kMaxPanelWidth];
  alignas(64) float totals[kMaxBlockRows * (kMaxBlockColumns + kMaxLanes)];
  alignas(64) float packed[kMaxBlockRows * kPackedRowStride];  // rows of a
  alignas(64) float bias[kMaxBlockRows * kMaxBlockColumns];    // one that needs gathering
};

Workspace& thread_workspace() {
  thread_local const Buffer<Workspace> workspace = allocate<Workspace>(1);
  return workspace[0];
}

// One block of the output, on one thread.
class Block {
 public:
  Block(const Simd& simd, const Contraction& problem, const ContractionPlan& plan, int64_t index)
      : simd_(simd),
        problem_(problem),
        batch_(index / (plan.row_blocks() * plan.column_blocks())),
        first_row_(index / plan.column_blocks() % plan.row_blocks() * plan.block_rows),
        first_column_(index % plan.column_blocks() * plan.block_columns),
        rows_(lesser(plan.block_rows, plan.rows - first_row_)),
        columns_(lesser(plan.block_columns, plan.columns - first_column_)),
        stride_(totals_stride(plan)) {}

  // Tiles walk down the totals, so their rows too must not alias in the cache.
  static int64_t totals_stride(const ContractionPlan& plan) {
    return plan.block_columns + (plan.block_columns % 128 == 0 ? kMaxLanes : 0);
  }

  int64_t size() const { return rows_ * stride_; }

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
    store_with(work_.totals, [&](const Finish& finish) { sum_group(0, depth, &finish); });
  }

  // Scales the totals, adds the bias and writes the result. Overwrites `totals`.
  void store(float* totals) {
    store_with(totals, [&](const Finish& finish) { simd_.finish(finish, totals, stride_, rows_); });
  }

 private:
  // Results whose columns are not adjacent pass through `staging`.
  template <class Write>
  void store_with(float* staging, const Write& write) {
    const Result<float>& out = problem_.out;
    int64_t rows[kMaxBlockRows];
    int64_t columns[kMaxBlockColumns];
    int64_t bias_rows[kMaxBlockRows];
    Cursor(out.rows, first_row_).take_offsets(rows_, rows);
    Cursor cursor(out.columns, first_column_);
    float* to = out.data + out.batch.offset(batch_);
    Finish finish{{to + cursor.offset(), rows}, columns_, problem_.scale, {}, {}};
    if (problem_.bias.data != nullptr) find_bias(finish, bias_rows);
    if (cursor.is_adjacent(columns_)) return write(finish);
    int64_t own_rows[kMaxBlockRows];
    fill_offsets(own_rows, rows_, stride_);
    finish.out = {staging, own_rows};
    write(finish);
    cursor.take_offsets(columns_, columns);
    spread(simd_, to, {rows, columns}, staging, stride_, rows_, columns_);
  }

  // At most 16 chains, added in order.
  float* sum_group(int64_t begin, int64_t end, const Finish* finish = nullptr) {
    if (begin == end) {
      std::fill_n(work_.totals, size(), 0.0F);
      return work_.totals;
    }
    const Factor& a = problem_.a;
    const Factor& b = problem_.b;
    int64_t a_rows[kMaxBlockRows];
    int64_t b_columns[kMaxBlockColumns];
    Cursor(a.free, first_row_).take_offsets(rows_, a_rows);
    Cursor(b.free, first_column_).take_offsets(columns_, b_columns);
    Cursor a_cursor(a.depth, begin);
    Cursor b_cursor(b.depth, begin);
    for (int64_t at = begin; at < end; at += kChainLength) {
      const int64_t depth = lesser(kChainLength, end - at);
      int64_t a_depth[kChainLength];
      int64_t b_depth[kChainLength];
      int64_t packed_rows[kMaxBlockRows];
      a_cursor.take_offsets(depth, a_depth);
      b_cursor.take_offsets(depth, b_depth);
      Chains chains{.a = {a.data + a.batch.offset(batch_), a_rows},
                    .a_depth = a_depth,
                    .depth = depth,
                    .totals = work_.totals,
                    .totals_stride = stride_,
                    .accumulate = at != begin,
                    .finish = at + depth == end ? finish : nullptr};
      if (problem_.paired) chains.a.data += first_column_;
      if (packing_pays()) {
        pack_rows(chains, packed_rows, a_depth);
        chains.a = {work_.packed, packed_rows};
      }
      multiply(chains, {b.data + b.batch.offset(batch_), b_depth}, b_columns);
    }
    return work_.totals;
  }

  // The tiles read `a` where it lies, unless its strides would defeat the caches.
  bool packing_pays() const {
    if (problem_.paired) return false;
    const int64_t panels = ceil_div(columns_, int64_t{simd_.lanes} * simd_.tile_vectors);
    const int64_t depth_stride = problem_.a.depth.innermost().stride;
    if (depth_stride == 1) {
      return panels >= 4 && problem_.a.free.innermost().stride % kCacheAliasing == 0;
    }
    return panels >= 6 || (panels >= 2 && depth_stride % kCacheAliasing == 0);
  }

  // Copies the chain's part of `a`, and writes its new offsets to `rows` and `depth`.
  void pack_rows(const Chains& from, int64_t* rows, int64_t* depth) {
    if (problem_.a.depth.innermost().stride == 1) {
      fill_offsets(rows, rows_, kPackedRowStride);
      simd_.gather({work_.packed, rows}, from.a, rows_, from.a_depth, from.depth);
      return fill_offsets(depth, from.depth, 1);
    }
    // Each tile becomes [depth, kTileRows]. A cache line of the source serves several tiles.
    constexpr int64_t kSteps = 8;
    const int64_t tiles = ceil_div(rows_, kTileRows);
    const int64_t tile_size = from.depth * kTileRows;
    bool whole[kMaxBlockRows / kTileRows];
    for (int64_t t = 0; t < tiles; ++t) {
      whole[t] =
          (t + 1) * kTileRows <= rows_ && adjacent(from.a.offsets + t * kTileRows, kTileRows);
    }
    for (int64_t first = 0; first < from.depth; first += kSteps) {
      const int64_t last = lesser(first + kSteps, from.depth);
      for (int64_t t = 0; t < tiles; ++t) {
        const int64_t* sources = from.a.offsets + t * kTileRows;
        const int64_t count = lesser(kTileRows, rows_ - t * kTileRows);
        float* to = work_.packed + t * tile_size + first * kTileRows;
        for (int64_t k = first; k < last; ++k, to += kTileRows) {
          const float* step = from.a.data + from.a_depth[k];
          if (whole[t]) {
            std::memcpy(to, step + sources[0], kTileRows * sizeof(float));
          } else {
            for (int64_t i = 0; i < count; ++i) to[i] = step[sources[i]];
          }
        }
      }
    }
    for (int64_t r = 0; r < rows_; ++r) rows[r] = r / kTileRows * tile_size + r % kTileRows;
    fill_offsets(depth, from.depth, kTileRows);
  }

  // Whether the tiles can read b where it lies, as fast as they would a copy.
  bool is_panel(const int64_t* b_columns, int64_t count) const {
    const Layout& depth = problem_.b.depth;
    if (depth.rank != 1 || count % simd_.lanes != 0) return false;
    return (std::abs(depth[0].stride) <= kPanelColumns || rows_ <= kTileRows) &&
           adjacent(b_columns, count);
  }

  // One chain of every element. As many panels of b as fit stay in the nearest cache while the
  // rows pass by, so a short product writes long runs of its result.
  void multiply(const Chains& chains, OffsetRows<const float> b, const int64_t* b_columns) {
    constexpr int64_t kMostPanels = 16;
    const int64_t widest = int64_t{simd_.lanes} * simd_.tile_vectors;
    const int64_t together = std::clamp<int64_t>(kChainLength / 2 / chains.depth, 1, kMostPanels);
    const auto last_rows = static_cast<int>((rows_ - 1) % kTileRows + 1);
    for (int64_t first = 0; first < columns_; first += together * widest) {
      struct {
        Chains chains;
        TileLoop full, last;
      } panels[kMostPanels];
      const int64_t count = lesser(together, ceil_div(columns_ - first, widest));
      for (int64_t p = 0; p < count; ++p) {
        const int64_t column = first + p * widest;
        const int64_t width = lesser(widest, columns_ - column);
        const auto vectors = static_cast<int>(ceil_div(width, simd_.lanes));
        panels[p] = {chains, simd_.tile_loop(kTileRows, vectors, problem_.paired),
                     simd_.tile_loop(last_rows, vectors, problem_.paired)};
        find_panel(panels[p].chains, b, b_columns + column, width,
                   work_.panel + p * chains.depth * widest);
      }
      for (int64_t row = 0; row < rows_; row += kTileRows) {
        for (int64_t p = 0; p < count; ++p) {
          const TileLoop loop = row + kTileRows < rows_ ? panels[p].full : panels[p].last;
          loop(panels[p].chains, row, first + p * widest);
        }
      }
    }
  }

  void find_panel(Chains& chains, OffsetRows<const float> b, const int64_t* b_columns,
                  int64_t width, float* copy) const {
    if (is_panel(b_columns, width)) {
      chains.panel = b[0] + b_columns[0];
      chains.panel_stride = problem_.b.depth[0].stride;
      return;
    }
    chains.panel = copy;
    chains.panel_stride = round_up(width, simd_.lanes);
    int64_t rows[kChainLength];
    fill_offsets(rows, chains.depth, chains.panel_stride);
    if (width < chains.panel_stride) std::fill_n(copy, chains.depth * chains.panel_stride, 0.0F);
    simd_.gather({copy, rows}, b, chains.depth, b_columns, width);
  }

  void find_bias(Finish& finish, int64_t* rows) {
    const Result<const float>& bias = problem_.bias;
    const float* data = bias.data + bias.batch.offset(batch_);
    Cursor(bias.rows, first_row_).take_offsets(rows_, rows);
    Cursor cursor(bias.columns, first_column_);
    finish.bias = {data + cursor.offset(), rows};
    finish.bias_varies_by_column = cursor.stride() != 0 || cursor.run() < columns_;
    if (!finish.bias_varies_by_column || cursor.is_adjacent(columns_)) return;
    int64_t columns[kMaxBlockColumns];
    int64_t packed_rows[kMaxBlockRows];
    cursor.take_offsets(columns_, columns);
    fill_offsets(packed_rows, rows_, kMaxBlockColumns);
    simd_.gather({work_.bias, packed_rows}, {data, rows}, rows_, columns, columns_);
    std::copy_n(packed_rows, rows_, rows);
    finish.bias.data = work_.bias;
  }

  const Simd& simd_;
  const Contraction& problem_;
  Workspace& work_ = thread_workspace();
  int64_t batch_;
  int64_t first_row_;
  int64_t first_column_;
  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
};

}  // namespace

void contract(const Machine& machine, Contraction problem) {
  const Result<float>& out = problem.out;
  if (out.batch.count() * out.rows.count() * out.columns.count() == 0) return;
  const Simd& simd = *machine.simd;
  orient(problem, simd);
  const ContractionPlan plan = plan_contraction(problem, simd, machine.pool.threads());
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

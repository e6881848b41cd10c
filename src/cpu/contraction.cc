#include "cpu/contraction.h"

#include "cpu/buffer.h"
#include "cpu/chain_tree.h"
#include "cpu/contraction_plan.h"
#include "cpu/copy.h"
#include "cpu/cursor.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kMaxPanelWidth = int64_t{kMaxLanes} * kMaxTileVectors;
// Rows this far apart fall into different cache sets.
constexpr int64_t kPackedRowStride = kChainLength + 16;
constexpr int64_t kCacheAliasing = 256;

struct Workspace {
  alignas(64) float panel[kChainLength * kMaxPanelWidth];
  alignas(64) float totals[kMaxBlockRows * (kMaxBlockColumns + kMaxLanes)];
  // Packed rows of a. Once the sums are done, a bias that needs gathering.
  alignas(64) float packed[kMaxBlockRows * kPackedRowStride];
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

  // Scales the totals, adds the bias and writes the result. Overwrites `totals`.
  void store(float* totals) {
    const Result<float>& out = problem_.out;
    int64_t rows[kMaxBlockRows];
    int64_t columns[kMaxBlockColumns];
    int64_t bias_rows[kMaxBlockRows];
    Cursor(out.rows, first_row_).take_offsets(rows_, rows);
    Cursor(out.columns, first_column_).take_offsets(columns_, columns);
    float* to = out.data + out.batch.offset(batch_);
    Finish finish{{to + columns[0], rows}, totals, stride_, rows_, columns_,
                  problem_.scale,          {},     {}};
    if (problem_.bias.data != nullptr) find_bias(finish, bias_rows);
    if (adjacent(columns, columns_)) return simd_.finish(finish);
    int64_t own_rows[kMaxBlockRows];
    fill_offsets(own_rows, rows_, stride_);
    finish.out = {totals, own_rows};
    simd_.finish(finish);
    spread(simd_, to, {rows, columns}, totals, stride_, rows_, columns_);
  }

 private:
  // At most 16 chains, added in order.
  float* sum_group(int64_t begin, int64_t end) {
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
      Tile tile{a.data + a.batch.offset(batch_),
                a_rows,
                a_depth,
                work_.panel,
                depth,
                work_.totals,
                stride_,
                at != begin};
      if (packing_pays()) {
        pack_rows(tile, packed_rows, a_depth);
        tile.a = work_.packed;
        tile.a_rows = packed_rows;
      }
      multiply(tile, {b.data + b.batch.offset(batch_), b_depth}, b_columns);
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
  void pack_rows(const Tile& from, int64_t* rows, int64_t* depth) {
    if (problem_.a.depth.innermost().stride == 1) {
      fill_offsets(rows, rows_, kPackedRowStride);
      simd_.gather({work_.packed, rows}, {from.a, from.a_rows}, rows_, from.a_depth, from.depth);
      return fill_offsets(depth, from.depth, 1);
    }
    // Each tile becomes [depth, kTileRows]. A cache line of the source serves several tiles.
    constexpr int64_t kSteps = 8;
    const int64_t tiles = ceil_div(rows_, kTileRows);
    const int64_t tile_size = from.depth * kTileRows;
    bool whole[kMaxBlockRows / kTileRows];
    for (int64_t t = 0; t < tiles; ++t) {
      whole[t] = (t + 1) * kTileRows <= rows_ && adjacent(from.a_rows + t * kTileRows, kTileRows);
    }
    for (int64_t first = 0; first < from.depth; first += kSteps) {
      const int64_t last = lesser(first + kSteps, from.depth);
      for (int64_t t = 0; t < tiles; ++t) {
        const int64_t* sources = from.a_rows + t * kTileRows;
        const int64_t count = lesser(kTileRows, rows_ - t * kTileRows);
        float* to = work_.packed + t * tile_size + first * kTileRows;
        for (int64_t k = first; k < last; ++k, to += kTileRows) {
          const float* step = from.a + from.a_depth[k];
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

  // One chain of every element: each panel of b is packed, and stays in the nearest cache while
  // the rows pass by.
  void multiply(const Tile& chain, OffsetRows<const float> b, const int64_t* b_columns) {
    const int64_t widest = int64_t{simd_.lanes} * simd_.tile_vectors;
    int64_t panel_rows[kChainLength];
    for (int64_t column = 0, width = 0; column < columns_; column += width) {
      const int64_t count = lesser(widest, columns_ - column);
      const auto vectors = static_cast<int>(ceil_div(count, simd_.lanes));
      if (column == 0 || count < widest) {
        width = int64_t{vectors} * simd_.lanes;
        fill_offsets(panel_rows, chain.depth, width);
        if (count < width) std::fill_n(work_.panel, chain.depth * width, 0.0F);
      }
      simd_.gather({work_.panel, panel_rows}, b, chain.depth, b_columns + column, count);
      Tile tile = chain;
      tile.totals += column;
      if (problem_.paired) tile.a += first_column_ + column;
      const TileLoop full = simd_.tile_loop(kTileRows, vectors, problem_.paired);
      int64_t rest = rows_;
      for (; rest >= kTileRows; rest -= kTileRows) {
        full(tile);
        tile.a_rows += kTileRows;
        tile.totals += kTileRows * stride_;
      }
      if (rest > 0) simd_.tile_loop(static_cast<int>(rest), vectors, problem_.paired)(tile);
    }
  }

  void find_bias(Finish& finish, int64_t* rows) {
    const Result<const float>& bias = problem_.bias;
    const float* data = bias.data + bias.batch.offset(batch_);
    int64_t columns[kMaxBlockColumns];
    Cursor(bias.rows, first_row_).take_offsets(rows_, rows);
    Cursor(bias.columns, first_column_).take_offsets(columns_, columns);
    finish.bias = {data + columns[0], rows};
    finish.bias_varies_by_column =
        std::any_of(columns, columns + columns_, [&](int64_t at) { return at != columns[0]; });
    if (!finish.bias_varies_by_column || adjacent(columns, columns_)) return;
    int64_t packed_rows[kMaxBlockRows];
    fill_offsets(packed_rows, rows_, kPackedRowStride);
    simd_.gather({work_.packed, packed_rows}, {data, rows}, rows_, columns, columns_);
    std::copy_n(packed_rows, rows_, rows);
    finish.bias.data = work_.packed;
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
      Block block(simd, problem, plan, index);
      block.store(block.sum(0, plan.depth));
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

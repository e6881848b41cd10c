#include "cpu/gemm_plan.h"

#include <cstdlib>
#include <utility>

namespace samebits::cpu {
namespace {

// With fewer multiply-adds than this, a task is not worth a thread.
constexpr int64_t kMinimumProducts = 1 << 17;
constexpr int64_t kMaxPartialSums = 1 << 22;

// A tall block packs b for more rows at once.
template <class S>
int64_t most_rows(const Layout& out_columns, int64_t depth) {
  const bool adjacent = out_columns.rank == 1 && out_columns[0].stride == 1;
  return std::is_floating_point_v<S> && adjacent && depth >= kLongChain ? kMaxBlockRows
                                                                        : kLowBlockRows;
}

bool has_runs(const Layout& layout, int64_t length) {
  return layout.innermost().stride == 1 && layout.innermost().size >= length;
}

// Cycles to move one element of a block whose vectors run `along`.
double move_cost(const Layout& along, const Layout& across, int lanes) {
  if (has_runs(along, lanes)) return 0.25;
  if (has_runs(along, 4)) return 0.6;
  return has_runs(across, 4) && 2 * along.count() >= lanes ? 0.6 : 1.5;
}

// A rough count of cycles, if b is the operand that is packed into vectors.
template <class S>
double estimate(const OperandLayout& a, const OperandLayout& b, const Layout& out_rows,
                const Layout& out_columns, int lanes) {
  const auto rows = static_cast<double>(out_rows.count());
  const auto columns = static_cast<double>(out_columns.count());
  const auto depth = static_cast<double>(b.depth.count());
  const auto vectors = static_cast<double>(ceil_div(out_columns.count(), lanes));
  const auto tiles = static_cast<double>(ceil_div(out_rows.count(), kTileRows));
  const auto packings =
      static_cast<double>(ceil_div(out_rows.count(), most_rows<S>(out_columns, b.depth.count())));
  // Two multiply-adds a cycle, and four cycles between two on one chain.
  const double multiplying = depth * std::max(rows * vectors / 2, 4 * tiles);
  const double storing = has_runs(out_columns, 4) ? 0.25 : has_runs(out_rows, 4) ? 0.7 : 1.5;
  const bool is_panel = b.depth.rank == 1 && std::abs(b.depth[0].stride) <= kPanelColumns &&
                        has_runs(b.free, lanes) && out_columns.count() % lanes == 0;
  const double packing = is_panel ? 0 : move_cost(b.free, b.depth, lanes);
  // A narrow result does not repay packing `a`, and each of its steps then misses the caches.
  const bool strays = a.depth.rank == 1 && a.depth[0].stride >= kCacheAliasing && vectors <= 4;
  const double straying = strays ? 8 * tiles * depth : 0;
  return multiplying + straying + packings * columns * depth * packing + rows * columns * storing;
}

// The block size that cuts `size` into `parts` as evenly as multiples of `unit` allow.
int64_t even_part(int64_t size, int64_t parts, int64_t unit) {
  return round_up(ceil_div(size, parts), unit);
}

}  // namespace

BlockPlace GemmPlan::place(int64_t block) const {
  // In a batch of tiny products, the divisions would cost more than the arithmetic.
  if (row_blocks * column_blocks == 1) return {block, 0, rows, 0, columns};
  const int64_t row = block / column_blocks % row_blocks * block_rows;
  const int64_t column = block % column_blocks * block_columns;
  return {block / column_blocks / row_blocks, row, lesser(block_rows, rows - row), column,
          lesser(block_columns, columns - column)};
}

template <class S>
void orient(Gemm<S>& problem, const Simd& simd) {
  const int lanes = simd.loops<Compute<S>>().lanes;
  auto& [a, b, out, bias, scale, depthwise, order] = problem;
  for (Layout* layout :
       {&a.free, &a.depth, &b.free, &b.depth, &out.rows, &out.columns, &bias.rows, &bias.columns}) {
    *layout = layout->merged();
  }
  if (!depthwise && estimate<S>(b, a, out.columns, out.rows, lanes) <
                        estimate<S>(a, b, out.rows, out.columns, lanes)) {
    std::swap(a, b);
    std::swap(out.rows, out.columns);
    std::swap(bias.rows, bias.columns);
  }
}

template <class S>
GemmPlan plan_gemm(const Gemm<S>& problem, const Simd& simd, int threads) {
  const int lanes = simd.loops<Compute<S>>().lanes;
  const int64_t panel = simd.loops<Compute<S>>().panel_width();
  GemmPlan plan{};
  plan.batches = problem.out.batch.count();
  plan.rows = problem.out.rows.count();
  plan.columns = problem.out.columns.count();
  plan.depth = plan.span = problem.a.depth.count();
  int64_t row_parts = ceil_div(plan.rows, most_rows<S>(problem.out.columns, plan.depth));
  int64_t column_parts = ceil_div(plan.columns, kMaxBlockColumns<Compute<S>>);
  const auto cut = [&] {
    plan.block_rows = even_part(plan.rows, row_parts, kTileRows);
    plan.block_columns = even_part(plan.columns, column_parts, panel);
    plan.row_blocks = ceil_div(plan.rows, plan.block_rows);
    plan.column_blocks = ceil_div(plan.columns, plan.block_columns);
  };
  cut();

  const int64_t outputs = plan.batches * plan.rows * plan.columns;
  const int64_t products = plan.batches * plan.rows * round_up(plan.columns, lanes) * plan.depth;
  threads = static_cast<int>(std::clamp<int64_t>(products / kMinimumProducts, 1, threads));
  const auto shared = [&] { return shares_well(plan.blocks() * plan.nodes(), threads); };
  const auto split_depth = [&](int64_t span) {
    if (problem.order != GemmOrder::chain_sum) return;
    while (ceil_div(plan.depth, span) * outputs > kMaxPartialSums && span < plan.depth) {
      span *= kChainGroup;
    }
    plan.span = span;
  };

  // Splitting a long depth repeats no packing, so it comes first.
  if (!shared() && plan.depth >= 2 * kGroupDepth) split_depth(kGroupDepth);
  while (!shared() && (plan.block_rows > int64_t{4} * kTileRows || plan.block_columns > panel)) {
    const bool by_columns = plan.block_columns > panel && 2 * plan.block_columns >= plan.block_rows;
    ++(by_columns ? column_parts : row_parts);
    cut();
  }
  if (plan.blocks() * plan.nodes() < threads) split_depth(kChainLength);
  return plan;
}

SAMEBITS_INSTANTIATE_STORED(orient)
SAMEBITS_INSTANTIATE_STORED(plan_gemm)

}  // namespace samebits::cpu

// Layer norm in one pass over memory. The parameters' gradients are lane sums over the rows, so a
// task takes the rows of one lane of one block.
#include "cpu/buffer.h"
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

// Longer rows would not stay in a cache, and are better shared among threads.
constexpr int64_t kLongestRow = 1 << 14;

bool suits(const Machine& machine, const NormRows& norm) {
  return machine.simd != nullptr && norm.rows > 0 && norm.length > 0 && norm.length <= kLongestRow;
}

void sum_lines(const Machine& machine, const Lines<const float>& lines, float* out) {
  run(machine, SumArgs<float>{Term::value, lines, lines, nullptr, out});
}

}  // namespace

bool try_run(const Machine& machine, const RowNormArgs& args) {
  if (!suits(machine, args.norm)) return false;
  parallel_each(machine.pool, args.norm.rows, args.norm.length + 64,
                [&](int64_t row) { machine.simd->norm_row(args, row); });
  return true;
}

bool try_run(const Machine& machine, const RowNormGradientArgs& args) {
  if (!suits(machine, args.norm)) return false;
  const int64_t rows = args.norm.rows;
  const int64_t length = args.norm.length;
  const int64_t blocks = ceil_div(rows, kSumBlock);
  const int64_t lanes = lesser(rows, kSumLanes);
  // Each task's sums have cache lines of their own.
  const int64_t stride = round_up(2 * length, kMaxLanes);
  const Buffer<float> sums = allocate(blocks * lanes * stride);
  const int64_t work = ceil_div(lesser(rows, kSumBlock), lanes) * (2 * length + 64);
  parallel_tasks(machine.pool, blocks * lanes, work, [&](int64_t task) {
    const int64_t first = task / lanes * kSumBlock;
    const int64_t end = lesser(first + kSumBlock, rows);
    std::fill_n(&sums[task * stride], stride, 0.0F);
    for (int64_t row = first + task % lanes; row < end; row += kSumLanes) {
      machine.simd->norm_gradient_row(args, row, &sums[task * stride]);
    }
  });
  // A lane sum of one term in each lane only folds the lanes.
  const Buffer<float> totals = allocate(blocks * length);
  const auto fold = [&](const float* first, float* out) {
    if (out == nullptr) return;
    sum_lines(machine, {first, {{blocks, lanes * stride}, {length, 1}}, {{lanes, stride}}},
              totals.get());
    sum_lines(machine, {totals.get(), {{length, 1}}, {{blocks, length}}}, out);
  };
  fold(&sums[0], args.d_weight);
  fold(&sums[length], args.d_bias);
  return true;
}

}  // namespace samebits::cpu

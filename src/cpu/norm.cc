// Fused layer norm, in one pass over memory. composite/normalization.cc composes the other norms.
//
// The gradients of the weight and bias are lane sums over the rows. So a task takes the rows that
// fall in one lane of one block, and the lanes are folded at the end.
#include "spec/norm.h"
#include "cpu/buffer.h"
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

// Longer rows would not stay in a cache, and are better shared among threads.
constexpr int64_t kLongestRow = 1 << 14;

bool is_contiguous(const Layout& layout) {
  const Layout merged = layout.merged();
  return merged.rank == 1 && merged[0].stride == 1;
}

template <class T>
bool suits(const Machine& machine, const Norm<T>& norm) {
  const Layout& x = norm.x.layout;
  return machine.simd != nullptr && x.rank == 2 && norm.statistics_dims == 0b10 &&
         norm.parameter_dims == 0b01 && is_contiguous(x) && x.count() > 0 &&
         x[1].size <= kLongestRow;
}

template <class T>
NormRows<T> rows_of(const Norm<T>& norm) {
  return {norm.x.size(0), norm.x.size(1), norm.x.data, norm.weight, norm.mean, norm.rstd};
}

template <class T>
void sum_lines(const Machine& machine, const Lines<const std::type_identity_t<T>>& lines, T* out) {
  run(machine, SumArgs<T>{Term::value, lines, lines, nullptr, out});
}

}  // namespace

template <class T>
bool try_run(const Machine& machine, const NormArgs<T>& args) {
  if (!suits(machine, args.norm) || !is_contiguous(args.out.layout) ||
      args.running.mean != nullptr || args.running.variance != nullptr) {
    return false;
  }
  const LayerNormArgs<T> row_args{rows_of(args.norm), args.bias, args.epsilon, args.out.data};
  parallel_each(machine.pool, row_args.norm.rows, row_args.norm.length + 64,
                [&](int64_t row) { machine.simd->loops<T>().layer_norm_row(row_args, row); });
  return true;
}

template <class T>
bool try_run(const Machine& machine, const NormGradientArgs<T>& args) {
  const auto& [d_x, d_weight, d_bias] = args.gradients;
  if (!suits(machine, args.norm) || !is_contiguous(args.d_out.layout) ||
      (d_x.data != nullptr && !is_contiguous(d_x.layout))) {
    return false;
  }
  const LayerNormGradientArgs<T> row_args{rows_of(args.norm), args.d_out.data, d_x.data, d_weight,
                                          d_bias};
  const int64_t rows = row_args.norm.rows;
  const int64_t length = row_args.norm.length;
  const int64_t blocks = ceil_div(rows, kSumBlock);
  const int64_t lanes = lesser(rows, kSumLanes);
  // Each task's sums have cache lines of their own.
  const int64_t stride = round_up(2 * length, kMaxLanes);
  const Buffer<T> sums = allocate<T>(blocks * lanes * stride);
  const int64_t work = ceil_div(lesser(rows, kSumBlock), lanes) * (2 * length + 64);
  parallel_tasks(machine.pool, blocks * lanes, work, [&](int64_t task) {
    const int64_t first = task / lanes * kSumBlock;
    const int64_t end = lesser(first + kSumBlock, rows);
    std::fill_n(&sums[task * stride], stride, T(0));
    for (int64_t row = first + task % lanes; row < end; row += kSumLanes) {
      machine.simd->loops<T>().layer_norm_gradient_row(row_args, row, &sums[task * stride]);
    }
  });
  // A lane sum of one term in each lane only folds the lanes.
  const Buffer<T> totals = allocate<T>(blocks * length);
  const auto fold = [&](const T* first, T* out) {
    if (out == nullptr) return;
    sum_lines(machine, {first, {{blocks, lanes * stride}, {length, 1}}, {{lanes, stride}}},
              totals.get());
    sum_lines(machine, {totals.get(), {{length, 1}}, {{blocks, length}}}, out);
  };
  fold(&sums[0], row_args.d_weight);
  fold(&sums[length], row_args.d_bias);
  return true;
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, NormArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, NormGradientArgs)

}  // namespace samebits::cpu

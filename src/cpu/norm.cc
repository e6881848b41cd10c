// Fused layer norm, in one pass over memory. Batch norm goes on to batch_norm.cc, and
// composite/normalization.cc composes the rest.
//
// The gradients of the weight and bias are lane sums over the rows. So a task takes the rows that
// fall in one lane of one block, and the lanes are folded at the end.
#include "spec/norm.h"
#include "cpu/batch_norm.h"
#include "cpu/conversions.h"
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

template <class S, class T = Compute<S>>
NormRow<T> row_of(const Norm<S>& norm, const WideRow<const S>& x, int64_t row) {
  return {norm.x.size(1), x.read(row), norm.weight, norm.mean + row, norm.rstd + row};
}

template <class T>
void sum_lines(const Machine& machine, const Lines<const std::type_identity_t<T>>& lines, T* out) {
  run(machine, SumArgs<T>{Term::value, lines, lines, nullptr, out});
}

}  // namespace

template <class S>
bool try_run(const Machine& machine, const NormArgs<S>& args) {
  if constexpr (std::is_floating_point_v<S>) {
    if (try_batch_norm(machine, args)) return true;
  }
  if (!suits(machine, args.norm) || !is_contiguous(args.out.layout) ||
      args.running.mean != nullptr || args.running.variance != nullptr) {
    return false;
  }
  const Simd& simd = *machine.simd;
  const int64_t length = args.norm.x.size(1);
  parallel_ranges(machine.pool, args.norm.x.size(0), length + 64, [&](int64_t begin, int64_t end) {
    const WideRow x(simd, args.norm.x.data, length);
    const WideRow out(simd, args.out.data, length);
    for (int64_t row = begin; row < end; ++row) {
      simd.loops<Compute<S>>().layer_norm_row(
          {row_of(args.norm, x, row), args.bias, args.epsilon, out.place_of(row)});
      out.write(row);
    }
  });
  return true;
}

template <class S>
bool try_run(const Machine& machine, const NormGradientArgs<S>& args) {
  if constexpr (std::is_floating_point_v<S>) {
    if (try_batch_norm_gradients(machine, args)) return true;
  }
  using T = Compute<S>;
  const typename Norm<S>::Gradients& gradients = args.gradients;
  if (!suits(machine, args.norm) || !is_contiguous(args.d_out.layout) ||
      (gradients.x.data != nullptr && !is_contiguous(gradients.x.layout))) {
    return false;
  }
  const Simd& simd = *machine.simd;
  const int64_t rows = args.norm.x.size(0);
  const int64_t length = args.norm.x.size(1);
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
    const WideRow x(simd, args.norm.x.data, length);
    const WideRow d_out(simd, args.d_out.data, length);
    const WideRow d_x(simd, gradients.x.data, length);
    for (int64_t row = first + task % lanes; row < end; row += kSumLanes) {
      simd.loops<T>().layer_norm_gradient_row(
          {row_of(args.norm, x, row), d_out.read(row), d_x.place_of(row), &sums[task * stride]});
      d_x.write(row);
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
  fold(&sums[0], gradients.weight);
  fold(&sums[length], gradients.bias);
  return true;
}

SAMEBITS_STORED_TYPES(SAMEBITS_CPU_FUSED_KERNEL, NormArgs)
SAMEBITS_STORED_TYPES(SAMEBITS_CPU_FUSED_KERNEL, NormGradientArgs)

}  // namespace samebits::cpu

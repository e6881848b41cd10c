// Softmax and its gradient. The threads share the rows, or vectors of columns, and simd/softmax.cc
// does each.
#include "cpu/conversions.h"
#include "cpu/kernels.h"

namespace samebits::cpu {

template <class T>
void run(const Machine& machine, const SoftmaxArgs<T>& args) {
  auto* row_loop = args.gradient == nullptr ? spec::softmax_row<T> : spec::softmax_gradient_row<T>;
  if (machine.simd != nullptr) row_loop = machine.simd->loops<T>().softmax_row;
  parallel_each(machine.pool, args.rows, 4 * args.length + 64,
                [&](int64_t row) { row_loop(args, row); });
}

template <class S>
bool try_run(const Machine& machine, const SoftmaxArgs<S>& args) {
  if (machine.simd == nullptr) return false;
  const Simd& simd = *machine.simd;
  parallel_ranges(machine.pool, args.rows, 4 * args.length + 64, [&](int64_t begin, int64_t end) {
    const WideRow x(simd, args.x, args.length);
    const WideRow gradient(simd, args.gradient, args.length);
    const WideRow out(simd, args.out, args.length);
    for (int64_t row = begin; row < end; ++row) {
      simd.loops<float>().softmax_row(
          {args.logarithm, 1, args.length, x.read(row), gradient.read(row), out.place_of(row)}, 0);
      out.write(row);
    }
  });
  return true;
}

template <class T>
bool try_run(const Machine& machine, const ColumnSoftmaxArgs<T>& args) {
  const int64_t length = args.softmax.length;
  if (machine.simd == nullptr || length > kLongestSoftmaxColumn) return false;
  const Loops<T>& loops = machine.simd->loops<T>();
  if (2 * args.columns < loops.lanes && length > loops.lanes) return false;
  const int64_t vectors = ceil_div(args.columns, loops.lanes);
  parallel_each(machine.pool, args.softmax.rows * vectors, 4 * length * loops.lanes,
                [&](int64_t task) {
                  loops.softmax_columns(args, task / vectors, task % vectors * loops.lanes);
                });
  return true;
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, SoftmaxArgs)
SAMEBITS_16_BIT_TYPES(SAMEBITS_CPU_FUSED_KERNEL, SoftmaxArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, ColumnSoftmaxArgs)

}  // namespace samebits::cpu

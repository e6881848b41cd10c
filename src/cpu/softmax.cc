// Softmax and its gradient. The threads share the rows, and simd/softmax.cc does each.
#include "cpu/kernels.h"

namespace samebits::cpu {

template <class T>
void run(const Machine& machine, const SoftmaxArgs<T>& args) {
  auto* row_loop = args.gradient == nullptr ? spec::softmax_row<T> : spec::softmax_gradient_row<T>;
  if (machine.simd != nullptr) row_loop = machine.simd->loops<T>().softmax_row;
  parallel_each(machine.pool, args.rows, 4 * args.length + 64,
                [&](int64_t row) { row_loop(args, row); });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, SoftmaxArgs)

}  // namespace samebits::cpu

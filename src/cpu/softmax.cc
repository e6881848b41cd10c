#include "cpu/kernels.h"

namespace samebits::cpu {

void run(const Machine& machine, const SoftmaxArgs& args) {
  auto* row_loop = args.gradient == nullptr ? spec::softmax_row : spec::softmax_gradient_row;
  if (machine.simd != nullptr) row_loop = machine.simd->softmax_row;
  parallel_each(machine.pool, args.rows, 4 * args.length + 64,
                [&](int64_t row) { row_loop(args, row); });
}

}  // namespace samebits::cpu

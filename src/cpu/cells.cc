#include "cpu/kernels.h"

namespace samebits::cpu {

void run(const Machine& machine, const CellArgs& args) {
  parallel_each(machine.pool, args.rows, 16 * args.units, [&](int64_t row) {
    if (machine.simd != nullptr) return machine.simd->cell_row(args, row);
    for (int64_t unit = 0; unit < args.units; ++unit) spec::cell_unit(args, row, unit);
  });
}

}  // namespace samebits::cpu

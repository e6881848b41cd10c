// The pointwise part of an LSTM's or GRU's time step. composite/recurrent.cc runs it after each
// GEMM.
#include "cpu/kernels.h"

namespace samebits::cpu {

template <class T>
void run(const Machine& machine, const CellArgs<T>& args) {
  parallel_each(machine.pool, args.rows, 16 * args.units, [&](int64_t row) {
    if (machine.simd != nullptr) return machine.simd->loops<T>().cell_row(args, row);
    for (int64_t unit = 0; unit < args.units; ++unit) spec::cell_unit(args, row, unit);
  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, CellArgs)

}  // namespace samebits::cpu

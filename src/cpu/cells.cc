// The pointwise part of an LSTM's or GRU's time step, alone or fused with the step's GEMM.
#include "cpu/kernels.h"

namespace samebits::cpu {

template <class T>
void run(const Machine& machine, const CellArgs<T>& args) {
  parallel_each(machine.pool, args.rows, 16 * args.units, [&](int64_t row) {
    if (machine.simd != nullptr) return machine.simd->loops<T>().cell_row(args, row);
    for (int64_t unit = 0; unit < args.units; ++unit) spec::cell_unit(args, row, unit);
  });
}

// A task takes one panel of each gate, and then those units' cells. So its weights and gates stay
// in its own cache, and the threads meet once in a step.
template <class T>
bool try_run(const Machine& machine, const PanelCellStepArgs<T>& args) {
  const MatmulArgs<T>& product = args.product;
  const int64_t width = product.out.size(2);
  if (machine.simd == nullptr || width == 0 || args.cell.units % width != 0) return false;
  const int64_t tasks = args.cell.units / width;
  if (!shares_well(tasks, machine.pool.threads())) return false;
  const int64_t work = product.out.layout.count() / tasks * (16 + product.a.size(2) / 8);
  parallel_tasks(machine.pool, tasks, work, [&](int64_t task) {
    const auto own = [&](auto panels) {
      if (panels.data == nullptr) return panels;
      panels = panels.narrow(0, task, panels.size(0) / tasks);
      panels.layout[0].stride *= tasks;
      return panels;
    };
    run(machine,
        MatmulArgs<T>{own(product.a), own(product.b), own(product.out), own(product.bias)});
    CellArgs<T> cell = args.cell;
    cell.units = width;
    for (int i = 0; i < kMaxCellOperands; ++i) {
      if (cell.in[i].data != nullptr) cell.in[i].data += task * width;
      if (cell.out[i].data != nullptr) cell.out[i].data += task * width;
    }
    run(machine, cell);
  });
  return true;
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, CellArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, PanelCellStepArgs)

}  // namespace samebits::cpu

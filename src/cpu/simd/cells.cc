// One row of a recurrent cell.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

#include "spec/cells.inc"

namespace {

template <int kInputs, int kOutputs, void (*kCell)(const Floats*, Floats*)>
void run_cell(const CellArgs& args, int64_t row) {
  for (int64_t unit = 0; unit < args.units; unit += kLanes) {
    const int64_t rest = args.units - unit;
    Floats in[kInputs];
    Floats out[kOutputs];
    for (int i = 0; i < kInputs; ++i) {
      in[i] = load(args.in[i].data + row * args.in[i].stride + unit, rest);
    }
    kCell(in, out);
    for (int i = 0; i < kOutputs; ++i) {
      store(args.out[i].data + row * args.out[i].stride + unit, out[i], rest);
    }
  }
}

}  // namespace

void cell_row(const CellArgs& args, int64_t row) {
  switch (args.cell) {
#define X(name, inputs, outputs) \
  case Cell::name: return run_cell<inputs, outputs, name<Floats>>(args, row);
    SAMEBITS_CELLS(X)
#undef X
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

// The inner loop of cpu/cells.cc: the gates of an LSTM or GRU cell for one row, with a hidden unit
// in each lane.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

#include "spec/cells.inc"

namespace {

template <class T, int kInputs, int kOutputs, void (*kCell)(const Vector<T>*, Vector<T>*)>
void run_cell(const CellArgs<T>& args, int64_t row) {
  for (int64_t unit = 0; unit < args.units; unit += kLanes<T>) {
    const int64_t rest = args.units - unit;
    Vector<T> in[kInputs];
    Vector<T> out[kOutputs];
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

template <class T>
void cell_row(const CellArgs<T>& args, int64_t row) {
  switch (args.cell) {
#define X(name, inputs, outputs) \
  case Cell::name: return run_cell<T, inputs, outputs, name<Vector<T>>>(args, row);
    SAMEBITS_CELLS(X)
#undef X
  }
}

SAMEBITS_INSTANTIATE(cell_row)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

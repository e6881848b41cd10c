// The recurrent cell kernel.
#pragma once

#include "spec/map.h"
#include "spec/matmul.h"

// Rows are X(name in cells.inc, inputs, outputs).
#define SAMEBITS_CELLS(X) X(lstm, 10, 9) X(lstm_gradient, 9, 5) X(gru, 7, 6) X(gru_gradient, 7, 7)

namespace samebits {

namespace spec {
#include "spec/cells.inc"
}  // namespace spec

inline constexpr int kMaxCellOperands = 10;

enum class Cell : std::uint8_t {
#define X(name, inputs, outputs) name,
  SAMEBITS_CELLS(X)
#undef X
};

// Each operand is [rows, units] with adjacent units. An output may be one of the inputs.
template <class T>
struct CellArgs {
  struct Rows {
    T* data;
    int64_t stride;
  };

  Cell cell;
  int64_t rows;
  int64_t units;
  Rows in[kMaxCellOperands];
  Rows out[kMaxCellOperands];
};

// A time step: out = a b + bias for matrices, as in spec/matmul.h, and then the cell. The columns
// of `out` are one or more runs of units, and each unit's cell touches only its own. It may
// overwrite its own bias too, but nothing of `a` or `b`.
template <class T>
struct CellStepArgs {
  Input<T> a;
  Input<T> b;
  Output<T> out;
  Input<T> bias;  // optional
  CellArgs<T> cell;
};

// The same step, with a batch of the product for each panel of b's columns.
template <class T>
struct PanelCellStepArgs {
  MatmulArgs<T> product;
  CellArgs<T> cell;
};

namespace spec {

template <class T>
SAMEBITS_INLINE void cell_unit(const CellArgs<T>& args, int64_t row, int64_t unit) {
  T in[kMaxCellOperands];
  T out[kMaxCellOperands];
  const auto at = [&](const auto& rows) { return rows.data + row * rows.stride + unit; };
  switch (args.cell) {
#define X(name, inputs, outputs)                                   \
  case Cell::name:                                                 \
    for (int i = 0; i < (inputs); ++i) in[i] = *at(args.in[i]);    \
    name(in, out);                                                 \
    for (int i = 0; i < (outputs); ++i) *at(args.out[i]) = out[i]; \
    break;
    SAMEBITS_CELLS(X)
#undef X
  }
}

}  // namespace spec
}  // namespace samebits

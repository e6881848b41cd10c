// A prepacked b, for several GEMMs that share it. Attention packs each head's keys and values once.
#pragma once

#include "cpu/buffer.h"
#include "cpu/gemm.h"

namespace samebits::cpu {

// out = a * b * scale, for batches of one matrix. Needs `machine.simd`.
template <class T>
void multiply_in_order(const Machine& machine, const MatmulArgs<T>& args, GemmOrder order);

template <class T>
class PackedOperand {
 public:
  // `b` is [1, depth, columns]. It is read where it lies unless it is `reused`. Needs
  // `machine.simd`.
  PackedOperand(const Machine& machine, const Input<T>& b, bool reused);

  // out = a * b * scale, with as many of b's columns from `first` on as `out` has. `first` is a
  // multiple of kPanelColumns.
  void multiply_columns(int64_t first, const Input<T>& a, const Output<T>& out, T scale) const;
  // The same with as many of b's rows from `first` on as `a` has columns.
  void multiply_rows(int64_t first, const Input<T>& a, const Output<T>& out, T scale,
                     GemmOrder order) const;

 private:
  void multiply(int64_t row, int64_t column, const Input<T>& a, const Output<T>& out, T scale,
                GemmOrder order) const;

  const Machine& machine_;
  Input<T> b_;
  Output<T> panels_;  // [panel, depth, column]
  Buffer<T> memory_;
};

}  // namespace samebits::cpu

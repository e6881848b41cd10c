// A prepacked b, for several GEMMs that share it. Attention packs each head's keys and values once.
#pragma once

#include "cpu/buffer.h"
#include "cpu/kernels.h"

namespace samebits::cpu {

template <class T>
class PackedOperand {
 public:
  // `b` is [1, depth, columns]. It is read where it lies unless it is `reused`. Needs
  // `machine.simd`.
  PackedOperand(const Machine& machine, const Input<T>& b, bool reused);

  // out = a * b * scale, with as much of b's depth and columns as `a` and `out` have.
  void multiply(const Input<T>& a, const Output<T>& out, T scale = 1) const;

 private:
  const Machine& machine_;
  Input<T> b_;
  Output<T> panels_;  // [panel, depth, column]
  Buffer<T> memory_;
};

}  // namespace samebits::cpu

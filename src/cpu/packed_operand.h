// The second factor of several matrix products, which is packed into the tiles' panels only once.
#pragma once

#include "cpu/buffer.h"
#include "cpu/kernels.h"

namespace samebits::cpu {

class PackedOperand {
 public:
  // `b` is [1, depth, columns]. It is read where it lies unless it is `reused`. Needs
  // `machine.simd`.
  PackedOperand(const Machine& machine, const Input& b, bool reused);

  // out = a * b * scale, with as much of b's depth and columns as `a` and `out` have.
  void multiply(const Input& a, const Output& out, float scale = 1) const;

 private:
  const Machine& machine_;
  Input b_;
  Output panels_;  // [panel, depth, column]
  Buffer<float> memory_;
};

}  // namespace samebits::cpu

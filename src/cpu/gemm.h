// The one tuned routine behind matrix products and convolutions:
//   out[batch, row, column] = chain over depth of a[batch, row, depth] * b[batch, column, depth]
// Each of the four indices is itself a layout, so a convolution's taps need no im2col buffer.
#pragma once

#include "cpu/kernels.h"

namespace samebits::cpu {

struct GemmOperand {
  const float* data;
  Layout batch;
  Layout free;  // a's rows, or b's columns; any beyond the result's are not read
  Layout depth;
};

template <class T>
struct GemmOutput {
  T* data = nullptr;
  Layout batch;
  Layout rows;
  Layout columns;
};

struct Gemm {
  GemmOperand a;
  GemmOperand b;
  GemmOutput<float> out;
  GemmOutput<const float> bias = {};  // optional
  float scale = 1;
  // Column j reads a's elements j floats further on, as a depthwise convolution needs. `a` must be
  // readable for kMaxLanes floats past its end.
  bool depthwise = false;
};

// Needs `machine.simd`.
void gemm(const Machine& machine, Gemm problem);

}  // namespace samebits::cpu

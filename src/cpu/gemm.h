// The CPU's GEMM, which serves matrix multiplication, convolution and attention:
//   out[batch, row, column] = chain over k of a[batch, row, k] * b[batch, column, k]
//
// Each of the four indices is itself a layout, so a convolution is an implicit GEMM with no im2col
// buffer. The levels are those of BLIS:
//   gemm_plan.cc               cuts the output into blocks, and splits k, for the threads
//   gemm.cc                    runs each block, and adds the results of a split k
//   gemm_macrokernel.cc        packs the block's operands, and walks over its tiles
//   simd/gemm_microkernel.cc   accumulates one tile in registers, and applies the epilogue
#pragma once

#include "cpu/kernels.h"

namespace samebits::cpu {

// A contiguous row-major b of at most this many columns is read in place, without packing.
inline constexpr int64_t kPanelColumns = 64;

struct OperandLayout {
  Layout batch;
  Layout free;   // a's rows, or b's columns; any beyond the result's are not read
  Layout depth;  // k
};

template <class S>
struct GemmOperand : OperandLayout {
  GemmOperand(const S* data, const Layout& batch, const Layout& free, const Layout& depth)
      : OperandLayout{batch, free, depth}, data(data) {}

  const S* data;
};

template <class S>
struct GemmOutput {
  S* data = nullptr;
  Layout batch;
  Layout rows;
  Layout columns;
};

enum class GemmOrder : std::uint8_t {
  chain_sum,
  one_chain,        // over all of k
  continued_chain,  // the same, starting from what `out` holds; k must not be empty
};

// S is the element type. 16-bit operands are widened as they are packed.
template <class S>
struct Gemm {
  GemmOperand<S> a;
  GemmOperand<S> b;
  GemmOutput<S> out;
  GemmOutput<const S> bias = {};  // optional
  Compute<S> scale = 1;
  // Column j reads a's elements j places further on, as a depthwise convolution needs. `a` must be
  // readable for kMaxLanes elements past its end, and not of a 16-bit type.
  bool depthwise = false;
  GemmOrder order = GemmOrder::chain_sum;
};

// Needs `machine.simd`.
template <class S>
void gemm(const Machine& machine, Gemm<S> problem);

}  // namespace samebits::cpu

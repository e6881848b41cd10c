// What the files of this directory share: the spec's formulas on vectors, and each other's loops.
#pragma once

#include "cpu/simd.h"
#include "cpu/simd/vector.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

#include "spec/functions.inc"
#include "spec/pointwise.inc"

// Each has the contract of the member of Simd with its name.
MapLoop<float> map_loop(Function function);
Microkernel microkernel(int rows, int vectors, bool depthwise);
Microkernel full_tile_microkernel(bool adjacent_terms);
void finish(const Epilogue& shared, const float* sums, int64_t stride, int64_t rows);
void gemv_microkernel(const GemvArgs& strip);
void gather(OffsetRows<float> to, OffsetRows<const float> from, int64_t rows,
            const int64_t* columns, int64_t count);
float sum_block(Term term, const float* x, const float* y, float centre, int64_t count);
void sum_columns(Term term, OffsetRows<const float> x, OffsetRows<const float> y,
                 const float* centres, int64_t rows, int64_t columns, float* out);
void chain_rows(const float* source, int64_t stride, const int64_t* terms, int64_t count,
                int64_t columns, float* out);
void layer_norm_row(const LayerNormArgs& args, int64_t row);
void layer_norm_gradient_row(const LayerNormGradientArgs& args, int64_t row, float* lanes);
void softmax_row(const SoftmaxArgs& args, int64_t row);
void attention_row(const ScoreRow& row);
void attention_gradient_row(const ScoreRow& row, float* gradients, float expected);
bool are_finite(const float* first_row, int64_t stride, int64_t rows, int64_t columns);
void window_planes(const WindowArgs& args, const float* x, float* out, float* positions);
void cell_row(const CellArgs& args, int64_t row);
void random(bool normal, uint64_t key, int64_t first, int64_t count, float* out);
uint64_t digest_run(const void* words, int64_t count, bool floats, uint32_t phase, uint32_t step);

// The lane sum of any number of adjacent terms. `y` is read only for products.
float sum_adjacent(Term term, const float* x, const float* y, int64_t count, float centre = 0);

// The widest tile whose totals, one row of the panel and one factor fit in the registers.
inline constexpr int kTileVectors = kRegisters == 16 ? 2 : 4;

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

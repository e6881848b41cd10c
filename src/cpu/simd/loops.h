// What the files of this folder share: the spec's formulas on vectors, and each other's loops.
#pragma once

#include "cpu/simd.h"
#include "cpu/simd/memory.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

#include "spec/functions.inc"

// Each float64 function is long, so it is compiled once, in float64_functions.cc. It takes a
// reference, since compilers disagree on how a struct of vectors is passed.
#define X(name)                             \
  void apply_##name(Doubles& x);            \
  SAMEBITS_INLINE Doubles name(Doubles x) { \
    apply_##name(x);                        \
    return x;                               \
  }
// clang-format off
X(exp) X(expm1) X(log) X(log1p) X(tanh) X(sigmoid) X(erf)
// clang-format on
#undef X

#include "spec/pointwise.inc"

    // Each has the contract of the member with its name in cpu/simd.h.
    // clang-format off
template <class T> MapLoop<T> map_loop(Function function);
template <class T> MapLoop<T> wide_map_loop(Function function);
template <class T> void widen_any(T* to, const void* from, Type type, int64_t count);
template <class T> void narrow_any(void* to, Type type, const T* from, int64_t count);
template <class T> Microkernel<T> microkernel(int rows, int vectors, TileKind kind);
template <class T> Microkernel<T> full_tile_microkernel(bool half, bool adjacent_terms);
template <class T> void apply_epilogue(const Epilogue<T>& shared, const T* sums, int64_t stride,
                                       int64_t rows);
template <class T> void small_matmuls(const MatmulArgs<T>& args, int64_t begin, int64_t end);
template <class T> void copy_runs(T* to, const T* from, const Runs& runs);
template <class T> void sum_taps(const TapSum<T>& shared);
template <class T> DepthwiseLoop<T> depthwise_loop(int64_t row_taps);
template <class T> void normalize_channel(const ChannelNormArgs<T>& args);
template <class T> void channel_gradient(const ChannelGradientArgs<T>& args);
template <class T> T sum_block(Term term, const T* x, const T* y, T centre, int64_t count);
template <class T> T product_of(const T* x, int64_t count);
template <class T> void panel_distances(bool euclidean, const T* x, const T* panel,
                                        int64_t features, T* out);
template <class T> void distance_gradient(const RowDistanceGradientArgs<T>& args, int64_t matrix,
                                          int64_t row, int64_t feature);
template <class T> T largest_of(const T* x, int64_t count, T direction);
template <class T> int64_t first_equal(const T* x, int64_t count, T value);
template <class T> void chain_rows(const T* source, int64_t stride, const int64_t* terms,
                                   int64_t count, int64_t columns, T* out);
template <class T> void layer_norm_row(const LayerNormArgs<T>& args);
template <class T> void layer_norm_gradient_row(const LayerNormGradientArgs<T>& args);
template <class T> void softmax_columns(const ColumnSoftmaxArgs<T>& args, int64_t row,
                                        int64_t column);
template <class T> void softmax_row(const SoftmaxArgs<T>& args, int64_t row);
template <class T> void attention_row(const ScoreRow<T>& row);
template <class T> void attention_gradient_row(const ScoreRow<T>& row, T* gradients, T expected);
template <class T> bool are_finite(const T* first_row, int64_t stride, int64_t rows,
                                   int64_t columns);
template <class T> void window_planes(const WindowArgs<T>& args, const T* x, T* out, T* positions);
template <class T> void window_rows(const WindowRows<T>& args);
template <class T> void fourier_strip(const FourierStrip<T>& strip);
template <class T> void cell_row(const CellArgs<T>& args, int64_t row);
template <class T> void optimizer_range(const OptimizerArgs<T>& shared,
                                        const spec::StepFactors<T>& factors, int64_t begin,
                                        int64_t end);

template <class S> void pack(OffsetRows<Compute<S>> to, OffsetRows<const S> from, int64_t rows,
                             const int64_t* columns, int64_t count);
template <class S> void unpack(OffsetRows<S> to, OffsetRows<const Compute<S>> from, int64_t rows,
                               const int64_t* columns, int64_t count);
template <class S> void widen_run(Compute<S>* to, const S* from, int64_t count);
template <class S> void narrow_run(S* to, const Compute<S>* from, int64_t count);
template <class S> void gemv_microkernel(const GemvArgs<S>& args);
template <class S> void sum_columns(Term term, OffsetRows<const S> x, OffsetRows<const S> y,
                                    const Compute<S>* centres, int64_t rows, int64_t columns,
                                    Compute<S>* out);
// clang-format on

void random(bool normal, uint64_t key, int64_t first, int64_t count, float* out);
void wide_uniforms(uint64_t key, int64_t first, uint32_t attempt, int64_t count, double* u,
                   double* v);
uint64_t digest_run(const void* words, int64_t count, bool floats, uint32_t phase, uint32_t step);

inline constexpr int kStripVectors = 4;
void dot_strip(const double* v, const double* strip, int64_t rows, double* chains);
void update_strip(const double* v, const double* factors, double* strip, int64_t rows);
void add_multiple(double factor, const double* x, double* y, int64_t count);
void update_after_panel(const PanelUpdate& shared);
void dot_pairs(const double* a, const int64_t* p, const int64_t* q, int64_t rows, double* chains);
void turn_strip(const Givens* turns, int64_t count, double* strip, int64_t pitch);
void rotate(const Rotation& rotation, double* first, double* second, int64_t count);

// The lane sum of any number of adjacent terms. `y` is read only for products.
template <class T>
T sum_adjacent(Term term, const T* x, const T* y, int64_t count, T centre = 0);

// The widest tile whose totals, one row of the panel and one element of `a` fit in the registers.
inline constexpr int kTileVectors = kRegisters == 16 ? 2 : 4;

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

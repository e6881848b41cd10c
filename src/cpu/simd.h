// The inner loops that exist once for each instruction set (in simd/). The rest of the CPU backend
// plans blocks and threads around them, and is compiled once.
#pragma once

#include "cpu/layer_norm.h"
#include "spec/cells.h"
#include "spec/digest.h"
#include "spec/random.h"
#include "spec/reduce.h"
#include "spec/softmax.h"
#include "spec/windows.h"

namespace samebits::cpu {

inline constexpr int kMaxLanes = 16;
inline constexpr int kTileRows = 6;
inline constexpr int kMaxTileVectors = 4;
inline constexpr int kStepsPerFetch = 16;
inline constexpr int kStepsAhead = 8;
inline constexpr int kMaxGemvRows = 4;
inline constexpr int kMaxColumnSums = 64;

// Element i of input k is in[k][i & masks[k]]: a zero mask repeats one vector of equal values.
template <class T>
using MapLoop = void (*)(T* out, const T* const* in, const int64_t* masks, int64_t count);

// Rows at the given offsets, each with adjacent elements.
template <class T>
struct OffsetRows {
  T* data;
  const int64_t* offsets;

  T* operator[](int64_t row) const { return data + offsets[row]; }
};

// What turns finished sums into results: out = (sum + 0) * scale + bias.
struct Epilogue {
  OffsetRows<float> out;
  int64_t columns;
  float scale;
  OffsetRows<const float> bias;  // optional
  bool bias_varies_by_column;
};

// Memory that later tiles will need: runs as wide as a panel, `stride` apart. A whole tile asks for
// one every kStepsPerFetch steps, since a burst of requests would stall it.
struct PrefetchHint {
  const float* run;  // optional
  int64_t stride;
};

// One chain for each element of a block of a matrix product.
struct MicrokernelArgs {
  OffsetRows<const float> a;  // element (i, k) is a[i][a_depth[k]]
  const int64_t* a_depth;
  const float* panel;  // [depth, the tile's width]
  int64_t panel_stride;
  int64_t depth;
  float* totals;
  int64_t totals_stride;
  bool accumulate;       // adds to the totals of earlier chains
  const Epilogue* finish;  // if not null, the results are written instead of the totals
  PrefetchHint upcoming;
};
// Does the tile that starts at the given row and column of the block.
using Microkernel = void (*)(const MicrokernelArgs& chains, int64_t row, int64_t column);

struct StridedMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;

  SAMEBITS_INLINE const float* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
};

enum class GemvKind : std::uint8_t {
  streamed,    // b's rows are adjacent elements, and there is one chain
  transposed,  // b's columns are
  dots,        // a's rows and b's columns both are
};

// The chains of a[rows, depth] b[depth, columns], for at most kMaxGemvRows rows.
struct GemvArgs {
  GemvKind kind;
  int rows;
  int64_t columns;
  int64_t depth;
  StridedMatrix a;
  StridedMatrix b;
  float* totals;  // [chain, row, column]. Except for dots, rows are padded to whole vectors.
  int64_t row_stride;
  int64_t chain_stride;
};

// One query's scores. Those from `visible` on are excluded. `bias` and `factors` are optional.
struct ScoreRow {
  float* scores;
  const float* bias;
  const float* factors;  // of dropout
  int64_t visible;
  int64_t length;
  float* statistics;
};

struct Simd {
  int lanes;
  int tile_vectors;

  int64_t panel_width() const { return int64_t{lanes} * tile_vectors; }

  // Null for a function without a vector form. Counts must be multiples of `lanes`.
  MapLoop<float> (*map_loop)(Function function);

  // In a depthwise tile, a's element also moves with the column: each column has its own factors.
  Microkernel (*microkernel)(int rows, int vectors, bool depthwise);
  // A faster loop for the largest unpaired tile, if the panel's stride is its width and the depth
  // is a multiple of kStepsPerFetch. `adjacent_terms` says that a_depth[k] is a_depth[0] + k.
  // Otherwise `a_depth` must go on for kStepsAhead more offsets, which are only prefetched.
  Microkernel (*full_tile_microkernel)(bool adjacent_terms);
  void (*finish)(const Epilogue& finish, const float* sums, int64_t stride, int64_t rows);
  void (*gemv_microkernel)(const GemvArgs& strip);
  // to[r][c] = from[r][columns[c]]
  void (*gather)(OffsetRows<float> to, OffsetRows<const float> from, int64_t rows,
                 const int64_t* columns, int64_t count);

  // The lane sum of one block of adjacent terms.
  float (*sum_block)(Term term, const float* x, const float* y, float centre, int64_t count);
  // The same for up to kMaxColumnSums adjacent lines, whose terms are rows.
  void (*sum_columns)(Term term, OffsetRows<const float> x, OffsetRows<const float> y,
                      const float* centres, int64_t rows, int64_t columns, float* out);
  // One chain for each column, over the rows terms[0], terms[1], ... of `source`.
  void (*chain_rows)(const float* source, int64_t stride, const int64_t* terms, int64_t count,
                     int64_t columns, float* out);

  void (*layer_norm_row)(const LayerNormArgs& args, int64_t row);
  // Also adds the row's terms to `lanes`: one for each weight, and then one for each bias.
  void (*layer_norm_gradient_row)(const LayerNormGradientArgs& args, int64_t row, float* lanes);

  void (*softmax_row)(const SoftmaxArgs& args, int64_t row);
  // Scores become exp(score - maximum) after dropout, and the statistics are written.
  void (*attention_row)(const ScoreRow& row);
  // Scores become probabilities after dropout, and `gradients` those of the scores.
  void (*attention_gradient_row)(const ScoreRow& row, float* gradients, float expected);
  bool (*are_finite)(const float* first_row, int64_t stride, int64_t rows, int64_t columns);

  // Windows of at most 256 taps, on planes stored as [position, lanes]. `positions` gets the bits
  // of int32 values.
  void (*window_planes)(const WindowArgs& args, const float* x, float* out, float* positions);
  void (*cell_row)(const CellArgs& args, int64_t row);
  // Elements [first, first + count) of a uniform or normal fill.
  void (*random)(bool normal, uint64_t key, int64_t first, int64_t count, float* out);
  // Adjacent 32-bit words, whose phases lie `step` apart.
  uint64_t (*digest_run)(const void* words, int64_t count, bool floats, uint32_t phase,
                         uint32_t step);
};

}  // namespace samebits::cpu

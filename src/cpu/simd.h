// The inner loops, which simd/ compiles once for each instruction set and element type. The rest of
// the CPU backend is compiled once, and plans blocks and threads around these.
#pragma once

#include <tuple>

#include "cpu/matrix_loops.h"
#include "cpu/norm_loops.h"
#include "cpu/runs.h"
#include "spec/attention.h"
#include "spec/cells.h"
#include "spec/digest.h"
#include "spec/distances.h"
#include "spec/fft.h"
#include "spec/matmul.h"
#include "spec/optimizers.h"
#include "spec/random.h"
#include "spec/reduce.h"
#include "spec/softmax.h"
#include "spec/windows.h"

namespace samebits::cpu {

// The most lanes of any vector, which is also a cache line of floats.
inline constexpr int kMaxLanes = 16;
template <class T>
inline constexpr int kLineElements = 64 / sizeof(T);

// The GEMM microkernel's tile is this many rows by a few vectors.
inline constexpr int kTileRows = 6;
inline constexpr int kMaxTileVectors = 4;
inline constexpr int kStepsPerFetch = 16;
inline constexpr int kStepsAhead = 8;
inline constexpr int kDepthwiseRun = 7;
inline constexpr int kMaxGemvRows = 4;
inline constexpr int kMaxColumnSums = 64;
inline constexpr int kLongestSoftmaxColumn = 256;
inline constexpr int kMostGradientBlocks = 256;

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

// The last step of a GEMM: out = (sum + 0) * scale + bias.
template <class T>
struct Epilogue {
  OffsetRows<T> out;
  int64_t columns;
  T scale;
  OffsetRows<const T> bias;  // optional
  bool bias_varies_by_column;
};

// Memory that later tiles will need: runs as wide as a panel, `stride` apart. A full tile asks for
// one every kStepsPerFetch steps, since a burst of requests would stall it.
struct PrefetchHint {
  const char* run;  // optional
  int64_t stride;   // in bytes
};

// One step of at most 256 along k, for a block of a GEMM: one chain for each output.
template <class T>
struct MicrokernelArgs {
  OffsetRows<const T> a;  // element (i, k) is a[i][a_depth[k]]
  const int64_t* a_depth;
  const T* panel;  // [depth, the tile's width]
  int64_t panel_stride;
  int64_t depth;
  T* totals;
  int64_t totals_stride;
  bool accumulate;              // adds to the totals of earlier chains
  const Epilogue<T>* epilogue;  // if not null, the results are written instead of the totals
  PrefetchHint upcoming;
  bool resumes;  // the chains start from the totals, and not from zero
};
enum class TileKind : std::uint8_t {
  plain,
  depthwise,  // a's element also moves with the column: each column has its own factors
  shifted,    // the panel's row k is at a_depth[k], and element (i, k) is a[i][k * kTileRows]
};
// Does the tile that starts at the given row and column of the block.
template <class T>
using Microkernel = void (*)(const MicrokernelArgs<T>& args, int64_t row, int64_t column);

// out[c] = (chain over t of plane[c + offsets[t]] * weights[t] + 0) + bias, in whole vectors.
template <class T>
struct TapSum {
  const T* plane;
  const int64_t* offsets;
  const T* weights;
  int64_t taps;
  T bias;
  int64_t columns;
  T* out;
};

// Up to kDepthwiseRun outputs along a row, for at least a vector of adjacent channels.
template <class T>
struct DepthwiseRun {
  const T* const* inputs;  // for each row of taps, those that a whole run reads, in order
  int64_t tap_rows;
  const T* weights;
  int64_t weight_stride;  // between taps
  const T* bias;          // optional
  int64_t channels;
  int64_t outputs;
  T* out;
  int64_t out_stride;
};
template <class T>
using DepthwiseLoop = void (*)(const DepthwiseRun<T>& run);

template <class S>
struct StridedMatrix {
  const S* data;
  int64_t row_stride;
  int64_t column_stride;

  SAMEBITS_INLINE const S* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
};

enum class GemvKind : std::uint8_t {
  streamed,    // b is row-major, and k is at most 256
  transposed,  // b is column-major
  dots,        // b is column-major with few columns, and a is row-major
};

// The chains of a[rows, depth] b[depth, columns], for at most kMaxGemvRows rows.
template <class S, class T = Compute<S>>
struct GemvArgs {
  GemvKind kind;
  int rows;
  int64_t columns;
  int64_t depth;
  StridedMatrix<T> a;
  StridedMatrix<S> b;
  T* totals;  // [chain, row, column]. Except for dots, rows are padded to whole vectors.
  int64_t row_stride;
  int64_t chain_stride;
};

// One query's scores. Those from `visible` on are excluded. `bias` and `factors` are optional.
template <class T>
struct ScoreRow {
  T* scores;
  const T* bias;
  const T* factors;  // of dropout
  int64_t visible;
  int64_t length;
  T* statistics;
  T exclusion_limit;
  AttentionOrder order;
};

// Window sums with one row of the output in each lane.
template <class T>
struct WindowRows {
  const T* x;  // [tap, column, lane]: the rows that the lanes read
  int64_t pitch;
  int64_t taps;
  const T* weights;  // [tap, lane]
  const T* counts;   // of each lane's own taps
  AxisTaps<T> width;
  int64_t outputs;
  T* out;  // [column, lane]
};

// As many lines as a vector has doubles, which are transformed in place.
template <class T>
struct FourierStrip {
  FourierPlan plan;
  double scale;
  T* values;  // [real number of a line, lane of T]
  int64_t from_step;
  int64_t to_step;
  int64_t results;
  double* scratch;  // four aligned vectors for each padded point
};

// T is float or double.
template <class T>
struct Loops {
  int lanes;
  int tile_vectors;

  int64_t panel_width() const { return int64_t{lanes} * tile_vectors; }

  // Null for a function without a vector form. Counts must be multiples of `lanes`.
  MapLoop<T> (*map_loop)(Function function);
  // Adjacent elements, as spec::widen and spec::narrow convert them.
  void (*widen_any)(T* to, const void* from, Type type, int64_t count);
  void (*narrow_any)(void* to, Type type, const T* from, int64_t count);

  Microkernel<T> (*microkernel)(int rows, int vectors, TileKind kind);
  // A faster loop for a plain tile of all the rows, and all or half of the vectors, if the panel's
  // stride is its width and the depth is a multiple of kStepsPerFetch. `adjacent_terms` says that
  // a_depth[k] is a_depth[0] + k. Otherwise `a_depth` must go on for kStepsAhead more offsets,
  // which are only prefetched.
  Microkernel<T> (*full_tile_microkernel)(bool half, bool adjacent_terms);
  void (*apply_epilogue)(const Epilogue<T>& epilogue, const T* sums, int64_t stride, int64_t rows);
  // Batches [begin, end), of at most one chain. The rows of b, the bias and the result are
  // adjacent.
  void (*small_matmuls)(const MatmulArgs<T>& args, int64_t begin, int64_t end);
  void (*copy_runs)(T* to, const T* from, const Runs& runs);
  void (*sum_taps)(const TapSum<T>& args);
  // Null for an unusual number of taps.
  DepthwiseLoop<T> (*depthwise_loop)(int64_t row_taps);

  // The lane sum of one block of adjacent terms.
  T (*sum_block)(Term term, const T* x, const T* y, T centre, int64_t count);
  T (*product_of)(const T* x, int64_t count);
  // From a row to each row of a panel, which is stored as [feature, lane].
  void (*panel_distances)(bool euclidean, const T* x, const T* panel, int64_t features, T* out);
  // Up to a vector of the features of one row of a.
  void (*distance_gradient)(const RowDistanceGradientArgs<T>& args, int64_t matrix, int64_t row,
                            int64_t feature);
  // spec::maximum over direction * x[i], for at least one element.
  T (*largest_of)(const T* x, int64_t count, T direction);
  // The position of the first NaN or element equal to `value`. There must be one.
  int64_t (*first_equal)(const T* x, int64_t count, T value);
  // One chain for each column, over the rows terms[0], terms[1], ... of `source`.
  void (*chain_rows)(const T* source, int64_t stride, const int64_t* terms, int64_t count,
                     int64_t columns, T* out);

  void (*layer_norm_row)(const LayerNormArgs<T>& args);
  void (*layer_norm_gradient_row)(const LayerNormGradientArgs<T>& args);
  void (*normalize_channel)(const ChannelNormArgs<T>& args);
  void (*channel_gradient)(const ChannelGradientArgs<T>& args);

  void (*softmax_row)(const SoftmaxArgs<T>& args, int64_t row);
  // Up to a vector of columns, from the given one on.
  void (*softmax_columns)(const ColumnSoftmaxArgs<T>& args, int64_t row, int64_t column);
  // Scores become exp(score - maximum) after dropout, and the statistics are written.
  void (*attention_row)(const ScoreRow<T>& row);
  // Scores become probabilities after dropout, and `gradients` those of the scores.
  void (*attention_gradient_row)(const ScoreRow<T>& row, T* gradients, T expected);
  bool (*are_finite)(const T* first_row, int64_t stride, int64_t rows, int64_t columns);

  // Windows of at most 256 taps, on planes stored as [position, lanes]. `positions` gets the bits
  // of integers as wide as T.
  void (*window_planes)(const WindowArgs<T>& args, const T* x, T* out, T* positions);
  void (*window_rows)(const WindowRows<T>& args);
  void (*fourier_strip)(const FourierStrip<T>& strip);
  void (*cell_row)(const CellArgs<T>& args, int64_t row);
  // Elements [begin, end).
  void (*optimizer_range)(const OptimizerArgs<T>& args, const spec::StepFactors<T>& factors,
                          int64_t begin, int64_t end);
};

// The loops that read or write a tensor's own elements, of any floating-point type S.
template <class S, class T = Compute<S>>
struct StorageLoops {
  // to[r][c] = from[r][columns[c]]
  void (*pack)(OffsetRows<T> to, OffsetRows<const S> from, int64_t rows, const int64_t* columns,
               int64_t count);
  void (*unpack)(OffsetRows<S> to, OffsetRows<const T> from, int64_t rows, const int64_t* columns,
                 int64_t count);
  void (*gemv_microkernel)(const GemvArgs<S>& args);
  // The lane sums of one block of up to kMaxColumnSums adjacent lines, whose terms are rows.
  void (*sum_columns)(Term term, OffsetRows<const S> x, OffsetRows<const S> y, const T* centres,
                      int64_t rows, int64_t columns, T* out);
};

// The loops of one instruction set.
struct Simd {
  template <class T>
  const Loops<T>& loops() const {
    return std::get<Loops<T>>(by_compute_type);
  }
  template <class S>
  const StorageLoops<S>& storage() const {
    return std::get<StorageLoops<S>>(by_element_type);
  }

  std::tuple<Loops<float>, Loops<double>> by_compute_type;
  std::tuple<StorageLoops<float>, StorageLoops<double>, StorageLoops<Float16>,
             StorageLoops<BFloat16>>
      by_element_type;
  MatrixLoops matrices;
  // Elements [first, first + count) of a uniform or normal fill.
  void (*random)(bool normal, uint64_t key, int64_t first, int64_t count, float* out);
  // One attempt of spec::Attempts for each of those elements. It writes whole vectors.
  void (*wide_uniforms)(uint64_t key, int64_t first, uint32_t attempt, int64_t count, double* u,
                        double* v);
  // Adjacent 32-bit words, whose phases lie `step` apart.
  uint64_t (*digest_run)(const void* words, int64_t count, bool floats, uint32_t phase,
                         uint32_t step);
};

}  // namespace samebits::cpu

// The GPU's GEMM, which serves matrix multiplication and convolution:
//   out[batch, row, column] = chain(a[batch, row, term] * b[batch, column, term]) * scale + bias
//
// gemm_plan.cu chooses a tile size and a split of k. TiledGemm is the usual register-tiled kernel,
// on FMA units; UntiledGemm takes thin shapes; and SplitKReduction adds the parts of a split k.
//
// An Operand says where a matrix's elements are. It has
//   Element                           the type that it stores
//   Position row(i), term(i)          one index's part of an address
//   Element* base(batch)
//   int64_t offset(row, term)
//   Element read(base, row, term)     zero where the element does not exist
//   Loader<Tile>                      which brings a tile's slices into shared memory
// The output is an Operand too, whose terms are the columns.
#pragma once

#include "cuda/gemm_plan.h"
#include "cuda/indexing.h"
#include "cuda/sums.h"

namespace samebits::cuda {

template <class S>
struct GemmBias {
  const S* data = nullptr;
  int64_t batch_stride = 0, row_stride = 0, column_stride = 0;
};

template <class Operand>
struct Gemm {
  using S = typename Operand::Element;
  using T = Compute<S>;

  GemmShape shape;
  Operand a, b, out;
  GemmBias<S> bias;
  T scale;

  // The same results, with a and b exchanged.
  Gemm transposed() const {
    return {{shape.batches, shape.columns, shape.rows, shape.terms},
            b,
            a,
            out.transposed(),
            {bias.data, bias.batch_stride, bias.column_stride, bias.row_stride},
            scale};
  }

  SAMEBITS_DEVICE T epilogue(T total, int64_t batch, int64_t row, int64_t column) const {
    const T scaled = total * scale;
    if (bias.data == nullptr) return scaled;
    return scaled + spec::widen<T>(bias.data[batch * bias.batch_stride + row * bias.row_stride +
                                             column * bias.column_stride]);
  }

  SAMEBITS_DEVICE void write(T total, int64_t batch, int64_t row, int64_t column) const {
    out.base(batch)[out.offset(out.row(row), out.term(column))] =
        spec::narrow<S>(epilogue(total, batch, row, column));
  }
};

// A GEMM whose k is cut into `splits` spans, one for each thread block of a tile. Each span is a
// whole node of the chain sum, so splitting changes no bit.
template <class Operand>
struct SplitK {
  using T = Compute<typename Operand::Element>;

  Gemm<Operand> problem;
  int64_t span;
  Divider splits;
  T* totals;  // [split, batch, row, column], or null with one split

  SAMEBITS_DEVICE int terms_of(int64_t split) const {
    return static_cast<int>(lesser(span, problem.shape.terms - split * span));
  }

  SAMEBITS_DEVICE T* totals_of(int64_t split, int64_t batch, int64_t row) const {
    const GemmShape& shape = problem.shape;
    return totals + ((split * shape.batches + batch) * shape.rows + row) * shape.columns;
  }
};

// A span of 65,536 terms needs two levels above the chains' groups.
inline constexpr int kUpperLevels = 2;

template <class T, int kIndex>
struct Tile {
  using Value = T;
  static constexpr int kExtent = kTilings[kIndex].extent;
  static constexpr int kDepth = kTilings[kIndex].depth;
  static constexpr int kRowsEach = kTilings[kIndex].rows_each;
  static constexpr int kColumnsEach = kTilings[kIndex].columns_each;
  static constexpr int kThreadsAcross = kExtent / kColumnsEach;
  static constexpr int kThreads = kThreadsAcross * (kExtent / kRowsEach);
  // What each thread brings in of one operand's slice.
  static constexpr int kLoads = kExtent * kDepth / kThreads;
  // Loaders may work out addresses for this many terms at once.
  static constexpr int kStretch = 128;

  // [term][row]. The padding spreads a column's elements over the banks.
  struct alignas(16) Slice {
    T at[kDepth][kExtent + 4];
  };
};

// A thread's rows, or columns, of a tile: runs of up to four, spread so that a warp's reads of
// shared memory are adjacent.
template <class T, int kExtent, int kEach>
struct Share {
  static constexpr int kRun = std::min(kEach, 4);
  using Run = Pack<T, kRun>;
  int thread;

  SAMEBITS_DEVICE int operator[](int i) const {
    return i / kRun * (kExtent * kRun / kEach) + thread * kRun + i % kRun;
  }

  SAMEBITS_DEVICE void read(const T* line, T (&values)[kEach]) const {
#pragma unroll
    for (int i = 0; i < kEach; i += kRun) {
      const Run run = Run::load(line + (*this)[i]);
#pragma unroll
      for (int k = 0; k < kRun; ++k) values[i + k] = run.at[k];
    }
  }
};

// Register-tiled and double-buffered: the next slices are fetched while these are multiplied.
template <class Operand, class Tile>
struct TiledGemm : SplitK<Operand> {
  using S = typename Operand::Element;
  using T = Compute<S>;
  using Loader = typename Operand::template Loader<Tile>;
  using Rows = Share<T, Tile::kExtent, Tile::kRowsEach>;
  using Columns = Share<T, Tile::kExtent, Tile::kColumnsEach>;
  static constexpr int kThreads = Tile::kThreads;
  static constexpr int kSums = Tile::kRowsEach * Tile::kColumnsEach;

  struct Shared {
    typename Tile::Slice a[2], b[2];
    typename Loader::Tables a_tables, b_tables;
  };

  // Blocks run down the shorter side first, so that neighbours share the longer one in L2.
  bool rows_first;
  Divider row_tiles, column_tiles;

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    int64_t batch = block_in_grid();
    int64_t first_row = rows_first ? row_tiles.take(batch) * Tile::kExtent : 0;
    const int64_t first_column = column_tiles.take(batch) * Tile::kExtent;
    if (!rows_first) first_row = row_tiles.take(batch) * Tile::kExtent;
    const int64_t split = this->splits.take(batch);
    const int terms = this->terms_of(split);
    const Rows rows{thread_in_block() / Tile::kThreadsAcross};
    const Columns columns{thread_in_block() % Tile::kThreadsAcross};
    const bool has_outputs = first_row + rows[0] < this->problem.shape.rows &&
                             first_column + columns[0] < this->problem.shape.columns;

    Loader a(this->problem.a, shared.a_tables, batch, first_row, split * this->span);
    Loader b(this->problem.b, shared.b_tables, batch, first_column, split * this->span);
    T sums[kSums] = {};
    T upper[kUpperLevels][kSums];
    ChainTotals<T, kSums> totals(upper);
    // Each round fetches the slices at `next`, and multiplies the ones before.
#pragma unroll 1
    for (int next = 0; next - Tile::kDepth < terms; next += Tile::kDepth) {
      const int spare = next / Tile::kDepth % 2;
      if (next % Tile::kStretch == 0 && next < terms) {
        a.prepare(next);
        b.prepare(next);
        Loader::wait_until_prepared();
      }
      if (next < terms) {
        a.fetch(next, terms);
        b.fetch(next, terms);
      }
      if (next > 0 && has_outputs) {
        multiply(shared.a[1 - spare], shared.b[1 - spare], rows, columns, sums);
      }
      if (next < terms) {
        a.store(shared.a[spare]);
        b.store(shared.b[spare]);
      }
      __syncthreads();
      if (next > 0 && (next % kChainLength == 0 || next >= terms)) totals.add(sums);
    }
    totals.finish(sums);
    write(sums, split, batch, first_row, rows, first_column, columns);
  }

 private:
  static SAMEBITS_DEVICE void multiply(const typename Tile::Slice& a, const typename Tile::Slice& b,
                                       Rows rows, Columns columns, T (&sums)[kSums]) {
#pragma unroll
    for (int k = 0; k < Tile::kDepth; ++k) {
      T x[Tile::kRowsEach];
      T y[Tile::kColumnsEach];
      rows.read(a.at[k], x);
      columns.read(b.at[k], y);
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        sums[i] = spec::fma(x[i / Tile::kColumnsEach], y[i % Tile::kColumnsEach], sums[i]);
      }
    }
  }

  SAMEBITS_DEVICE void write(const T (&sums)[kSums], int64_t split, int64_t batch,
                             int64_t first_row, Rows rows, int64_t first_column,
                             Columns columns) const {
    constexpr int kRun = Columns::kRun;
    const Gemm<Operand>& problem = this->problem;
    const bool is_total = this->totals != nullptr;
#pragma unroll
    for (int j = 0; j < Tile::kColumnsEach; j += kRun) {
      const int64_t column = first_column + columns[j];
      const int64_t count = problem.shape.columns - column;
      if (count <= 0) continue;
      int64_t offsets[kRun];
      bool adjacent = count >= kRun;
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        offsets[k] = is_total ? column + k : problem.out.offset({}, problem.out.term(column + k));
        adjacent = adjacent && offsets[k] == offsets[0] + k;
      }
#pragma unroll
      for (int i = 0; i < Tile::kRowsEach; ++i) {
        const int64_t row = first_row + rows[i];
        if (row >= problem.shape.rows) continue;
        typename Columns::Run run;
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          run.at[k] = sums[i * Tile::kColumnsEach + j + k];
          if (!is_total && k < count)
            run.at[k] = problem.epilogue(run.at[k], batch, row, column + k);
        }
        if constexpr (std::is_same_v<S, T>) {
          store_run(is_total ? this->totals_of(split, batch, row) : out_row(batch, row), run,
                    offsets, adjacent, count);
        } else if (is_total) {
          store_run(this->totals_of(split, batch, row), run, offsets, adjacent, count);
        } else {
          store_run(out_row(batch, row), run, offsets, adjacent, count);
        }
      }
    }
  }

  SAMEBITS_DEVICE S* out_row(int64_t batch, int64_t row) const {
    const Operand& out = this->problem.out;
    return out.base(batch) + out.offset(out.row(row), {});
  }

  template <class To, int kRun>
  static SAMEBITS_DEVICE void store_run(To* line, const Pack<T, kRun>& values,
                                        const int64_t (&offsets)[kRun], bool adjacent,
                                        int64_t count) {
    Pack<To, kRun> run;
#pragma unroll
    for (int k = 0; k < kRun; ++k) run.at[k] = spec::narrow<To>(values.at[k]);
    if (adjacent && run.aligns(line + offsets[0])) return run.store(line + offsets[0]);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      if (k < count) line[offsets[k]] = run.at[k];
    }
  }
};

// Numbers a GEMM's outputs, with the columns or the batches innermost.
struct OutputOrder {
  struct Output {
    int64_t batch, row, column;
  };
  bool batches_first;
  Divider batches, rows, columns;

  SAMEBITS_DEVICE Output operator()(int64_t i) const {
    const int64_t batch = batches_first ? batches.take(i) : 0;
    const int64_t column = columns.take(i);
    const int64_t row = rows.take(i);
    return {batch + i, row, column};
  }
};

// For shapes too thin for a tile: matrix by vector, depthwise convolution, many tiny matrices.
template <class Operand>
struct UntiledGemm : SplitK<Operand> {
  using S = typename Operand::Element;
  using T = Compute<S>;
  static constexpr int kThreads = kUntiledThreads;
  static_assert(kThreads == kChainLength, "each thread places one term of a chain");
  struct Shared {
    typename Operand::Position a[kChainLength], b[kChainLength];
  };
  OutputOrder order;

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    const Gemm<Operand>& problem = this->problem;
    int64_t block = block_in_grid();
    const int64_t split = this->splits.take(block);
    const int64_t output = block * kThreads + thread_in_block();
    const bool active = output < problem.shape.outputs();
    const OutputOrder::Output at = order(active ? output : 0);
    const S* a = problem.a.base(at.batch);
    const S* b = problem.b.base(at.batch);
    const auto row = problem.a.row(at.row);
    const auto column = problem.b.row(at.column);
    T sum[1] = {};
    T upper[kUpperLevels][1];
    ChainTotals<T, 1> totals(upper);
    for (int first = 0, terms = this->terms_of(split); first < terms; first += kThreads) {
      const int count = min(int{kThreads}, terms - first);
      if (thread_in_block() < count) {
        const int64_t term = split * this->span + first + thread_in_block();
        shared.a[thread_in_block()] = problem.a.term(term);
        shared.b[thread_in_block()] = problem.b.term(term);
      }
      __syncthreads();
      read_ahead<8>(
          0, active ? count : 0, 1,
          [&](int k) {
            return Pack<S, 2>{
                {problem.a.read(a, row, shared.a[k]), problem.b.read(b, column, shared.b[k])}};
          },
          [&](int, Pack<S, 2> pair) {
            sum[0] = spec::fma(spec::widen<T>(pair.at[0]), spec::widen<T>(pair.at[1]), sum[0]);
          });
      totals.add(sum);
      __syncthreads();
    }
    totals.finish(sum);
    if (!active) return;
    if (this->totals == nullptr) return problem.write(sum[0], at.batch, at.row, at.column);
    this->totals_of(split, at.batch, at.row)[at.column] = sum[0];
  }
};

// Adds one output's totals, which are all nodes of one level of its chain sum.
template <class Operand>
struct SplitKReduction : SplitK<Operand> {
  using T = Compute<typename Operand::Element>;
  OutputOrder order;

  SAMEBITS_DEVICE void operator()(int64_t output) const {
    const int64_t outputs = this->problem.shape.outputs();
    T sum[1];
    T upper[7][1];
    ChainTotals<T, 1> totals(upper);
    read_ahead<8, int64_t>(
        0, this->splits.divisor(), 1,
        [&](int64_t split) { return this->totals[split * outputs + output]; },
        [&](int64_t, T total) {
          sum[0] = total;
          totals.add(sum);
        });
    totals.finish(sum);
    const OutputOrder::Output at = order(output);
    this->problem.write(sum[0], at.batch, at.row, at.column);
  }
};

template <class Tile, class Operand>
void launch_tiles(const Queue& queue, const char* name, const SplitK<Operand>& split) {
  const GemmShape& shape = split.problem.shape;
  const int64_t rows = ceil_div(shape.rows, Tile::kExtent);
  const int64_t columns = ceil_div(shape.columns, Tile::kExtent);
  launch(queue, name, shape.batches * split.splits.divisor() * rows * columns,
         TiledGemm<Operand, Tile>{split, rows < columns, Divider(rows), Divider(columns)});
}

// Writes are fastest where the output's columns are adjacent.
template <class Operand>
void gemm(const Queue& queue, const char* name, const Gemm<Operand>& problem) {
  using T = Compute<typename Operand::Element>;
  const GemmShape& shape = problem.shape;
  if (shape.outputs() == 0) return;
  const GemmPlan plan = plan_gemm(shape, kLargestTiling<T>, queue.multiprocessors, queue.tuning);
  const Scratch<T> totals(queue.device, plan.splits > 1 ? plan.splits * shape.outputs() : 0);
  const SplitK<Operand> split{problem, plan.span, Divider(plan.splits),
                              plan.splits > 1 ? totals.data : nullptr};
  OutputOrder order{problem.a.batch_stride == 1 || problem.b.batch_stride == 1,
                    Divider(shape.batches), Divider(shape.rows), Divider(shape.columns)};
  switch (plan.tiling) {
    case 0: launch_tiles<Tile<T, kLargestTiling<T>>>(queue, name, split); break;
    case 1: launch_tiles<Tile<T, 1>>(queue, name, split); break;
    case 2: launch_tiles<Tile<T, 2>>(queue, name, split); break;
    default:
      launch(queue, name, ceil_div(shape.outputs(), kUntiledThreads) * plan.splits,
             UntiledGemm<Operand>{split, order});
  }
  order.batches_first = false;
  if (plan.splits > 1)
    launch_each(queue, name, shape.outputs(), SplitKReduction<Operand>{split, order});
}

}  // namespace samebits::cuda

// The product that matrix multiplication and convolution share:
//   out[batch, row, column] = chain(a[batch, row, term] * b[batch, column, term]) * scale + bias
//
// An Operand says where a matrix's elements are. It has
//   Position row(i), term(i)          one side's part of an address
//   float* base(batch)
//   int64_t offset(row, term)
//   float read(base, row, term)       zero where the element does not exist
//   Loader<Tile>                      which brings a tile's slices into shared memory
// The output is an Operand too, whose terms are the columns.
#pragma once

#include "cuda/gemm_plan.h"
#include "cuda/indexing.h"
#include "cuda/sums.h"

namespace samebits::cuda {

struct GemmBias {
  const float* data = nullptr;
  int64_t batch_stride = 0, row_stride = 0, column_stride = 0;
};

template <class Operand>
struct Gemm {
  GemmShape shape;
  Operand a, b, out;
  GemmBias bias;
  float scale;

  // The same results, as a product commutes.
  Gemm transposed() const {
    return {{shape.batches, shape.columns, shape.rows, shape.terms},
            b,
            a,
            out.transposed(),
            {bias.data, bias.batch_stride, bias.column_stride, bias.row_stride},
            scale};
  }

  SAMEBITS_DEVICE float epilogue(float total, int64_t batch, int64_t row, int64_t column) const {
    const float scaled = total * scale;
    if (bias.data == nullptr) return scaled;
    return scaled + bias.data[batch * bias.batch_stride + row * bias.row_stride +
                              column * bias.column_stride];
  }

  SAMEBITS_DEVICE void write(float total, int64_t batch, int64_t row, int64_t column) const {
    out.base(batch)[out.offset(out.row(row), out.term(column))] =
        epilogue(total, batch, row, column);
  }
};

// What every kernel of one product is given.
template <class Operand>
struct SplitK {
  Gemm<Operand> product;
  int64_t span;
  Divider splits;
  float* totals;  // [split, batch, row, column], or null with one split

  SAMEBITS_DEVICE int terms_of(int64_t split) const {
    return static_cast<int>(lesser(span, product.shape.terms - split * span));
  }

  SAMEBITS_DEVICE float* totals_of(int64_t split, int64_t batch, int64_t row) const {
    const GemmShape& shape = product.shape;
    return totals + ((split * shape.batches + batch) * shape.rows + row) * shape.columns;
  }
};

// A span of 65,536 terms needs two levels above the chains' groups.
inline constexpr int kUpperLevels = 2;

template <int kIndex>
struct Tile {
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
    float at[kDepth][kExtent + 4];
  };
};

// A thread's rows, or columns, of a tile: runs of up to four, spread so that a warp's reads of
// shared memory are adjacent.
template <int kExtent, int kEach>
struct Share {
  static constexpr int kRun = std::min(kEach, 4);
  using Run = Pack<float, kRun>;
  int thread;

  SAMEBITS_DEVICE int operator[](int i) const {
    return i / kRun * (kExtent * kRun / kEach) + thread * kRun + i % kRun;
  }

  SAMEBITS_DEVICE void read(const float* line, float (&values)[kEach]) const {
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
  using Loader = typename Operand::template Loader<Tile>;
  using Rows = Share<Tile::kExtent, Tile::kRowsEach>;
  using Columns = Share<Tile::kExtent, Tile::kColumnsEach>;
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
    const bool has_outputs = first_row + rows[0] < this->product.shape.rows &&
                             first_column + columns[0] < this->product.shape.columns;

    Loader a(this->product.a, shared.a_tables, batch, first_row, split * this->span);
    Loader b(this->product.b, shared.b_tables, batch, first_column, split * this->span);
    float sums[kSums] = {};
    float upper[kUpperLevels][kSums];
    ChainTotals<kSums> totals(upper);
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
                                       Rows rows, Columns columns, float (&sums)[kSums]) {
#pragma unroll
    for (int k = 0; k < Tile::kDepth; ++k) {
      float x[Tile::kRowsEach];
      float y[Tile::kColumnsEach];
      rows.read(a.at[k], x);
      columns.read(b.at[k], y);
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        sums[i] = spec::fma(x[i / Tile::kColumnsEach], y[i % Tile::kColumnsEach], sums[i]);
      }
    }
  }

  SAMEBITS_DEVICE void write(const float (&sums)[kSums], int64_t split, int64_t batch,
                             int64_t first_row, Rows rows, int64_t first_column,
                             Columns columns) const {
    constexpr int kRun = Columns::kRun;
    const Gemm<Operand>& product = this->product;
    const bool is_total = this->totals != nullptr;
#pragma unroll
    for (int j = 0; j < Tile::kColumnsEach; j += kRun) {
      const int64_t column = first_column + columns[j];
      const int64_t count = product.shape.columns - column;
      if (count <= 0) continue;
      int64_t offsets[kRun];
      bool adjacent = count >= kRun;
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        offsets[k] = is_total ? column + k : product.out.offset({}, product.out.term(column + k));
        adjacent = adjacent && offsets[k] == offsets[0] + k;
      }
#pragma unroll
      for (int i = 0; i < Tile::kRowsEach; ++i) {
        const int64_t row = first_row + rows[i];
        if (row >= product.shape.rows) continue;
        float* line = is_total
                          ? this->totals_of(split, batch, row)
                          : product.out.base(batch) + product.out.offset(product.out.row(row), {});
        typename Columns::Run run;
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          run.at[k] = sums[i * Tile::kColumnsEach + j + k];
          if (!is_total && k < count)
            run.at[k] = product.epilogue(run.at[k], batch, row, column + k);
        }
        if (adjacent && run.aligns(line + offsets[0])) {
          run.store(line + offsets[0]);
          continue;
        }
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          if (k < count) line[offsets[k]] = run.at[k];
        }
      }
    }
  }
};

// Numbers a product's outputs, with the columns or the batches innermost.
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

// For products too thin for a tile: matrix by vector, depthwise convolution, many tiny matrices.
template <class Operand>
struct UntiledGemm : SplitK<Operand> {
  static constexpr int kThreads = kUntiledThreads;
  static_assert(kThreads == kChainLength, "each thread places one term of a chain");
  struct Shared {
    typename Operand::Position a[kChainLength], b[kChainLength];
  };
  OutputOrder order;

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    const Gemm<Operand>& product = this->product;
    int64_t block = block_in_grid();
    const int64_t split = this->splits.take(block);
    const int64_t output = block * kThreads + thread_in_block();
    const bool active = output < product.shape.outputs();
    const OutputOrder::Output at = order(active ? output : 0);
    const float* a = product.a.base(at.batch);
    const float* b = product.b.base(at.batch);
    const auto row = product.a.row(at.row);
    const auto column = product.b.row(at.column);
    float sum[1] = {};
    float upper[kUpperLevels][1];
    ChainTotals<1> totals(upper);
    for (int first = 0, terms = this->terms_of(split); first < terms; first += kThreads) {
      const int count = min(int{kThreads}, terms - first);
      if (thread_in_block() < count) {
        const int64_t term = split * this->span + first + thread_in_block();
        shared.a[thread_in_block()] = product.a.term(term);
        shared.b[thread_in_block()] = product.b.term(term);
      }
      __syncthreads();
      read_ahead<8>(
          0, active ? count : 0, 1,
          [&](int k) {
            return Pack<float, 2>{
                {product.a.read(a, row, shared.a[k]), product.b.read(b, column, shared.b[k])}};
          },
          [&](int, Pack<float, 2> pair) { sum[0] = spec::fma(pair.at[0], pair.at[1], sum[0]); });
      totals.add(sum);
      __syncthreads();
    }
    totals.finish(sum);
    if (!active) return;
    if (this->totals == nullptr) return product.write(sum[0], at.batch, at.row, at.column);
    this->totals_of(split, at.batch, at.row)[at.column] = sum[0];
  }
};

// Adds one output's totals, which are all nodes of one level of its chain sum.
template <class Operand>
struct SplitKReduction : SplitK<Operand> {
  OutputOrder order;

  SAMEBITS_DEVICE void operator()(int64_t output) const {
    const int64_t outputs = this->product.shape.outputs();
    float sum[1];
    float upper[7][1];
    ChainTotals<1> totals(upper);
    read_ahead<8, int64_t>(
        0, this->splits.divisor(), 1,
        [&](int64_t split) { return this->totals[split * outputs + output]; },
        [&](int64_t, float total) {
          sum[0] = total;
          totals.add(sum);
        });
    totals.finish(sum);
    const OutputOrder::Output at = order(output);
    this->product.write(sum[0], at.batch, at.row, at.column);
  }
};

template <class Tile, class Operand>
void launch_tiles(const Queue& queue, const char* name, const SplitK<Operand>& split) {
  const GemmShape& shape = split.product.shape;
  const int64_t rows = ceil_div(shape.rows, Tile::kExtent);
  const int64_t columns = ceil_div(shape.columns, Tile::kExtent);
  launch(queue, name, shape.batches * split.splits.divisor() * rows * columns,
         TiledGemm<Operand, Tile>{split, rows < columns, Divider(rows), Divider(columns)});
}

// Writes are fastest where the output's columns are adjacent.
template <class Operand>
void gemm(const Queue& queue, const char* name, const Gemm<Operand>& product) {
  const GemmShape& shape = product.shape;
  if (shape.outputs() == 0) return;
  const GemmPlan plan = plan_gemm(shape, queue.multiprocessors, queue.tuning);
  const Scratch<> totals(queue.device, plan.splits > 1 ? plan.splits * shape.outputs() : 0);
  const SplitK<Operand> split{product, plan.span, Divider(plan.splits),
                                    plan.splits > 1 ? totals.data : nullptr};
  OutputOrder order{product.a.batch_stride == 1 || product.b.batch_stride == 1,
                    Divider(shape.batches), Divider(shape.rows), Divider(shape.columns)};
  switch (plan.tiling) {
    case 0: launch_tiles<Tile<0>>(queue, name, split); break;
    case 1: launch_tiles<Tile<1>>(queue, name, split); break;
    case 2: launch_tiles<Tile<2>>(queue, name, split); break;
    default:
      launch(queue, name, ceil_div(shape.outputs(), kUntiledThreads) * plan.splits,
             UntiledGemm<Operand>{split, order});
  }
  order.batches_first = false;
  if (plan.splits > 1) launch_each(queue, name, shape.outputs(), SplitKReduction<Operand>{split, order});
}

}  // namespace samebits::cuda

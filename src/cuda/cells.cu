// An LSTM's or GRU's time step. One thread computes all of a hidden unit's gates. In a small layer,
// whose time goes on launches, the same kernel first does the step's matrix multiplication.
#include "cuda/indexing.h"
#include "cuda/kernels.h"
#include "spec/cells.h"
#include "spec/sums.h"

namespace samebits::cuda {
namespace {

template <class T>
struct CellUnit {
  CellArgs<T> args;
  Divider units;

  SAMEBITS_DEVICE void operator()(int64_t row) const {
    const int64_t unit = units.take(row);
    spec::cell_unit(args, row, unit);
  }
};

// A thread block takes 8 rows by 8 units. Each chain of each gate is a job, and four squads of
// threads take the jobs in turn, through slices of both operands in shared memory.
template <class T>
struct CellStep {
  static constexpr int kSide = 8;
  static constexpr int kSquadThreads = kSide * kSide;
  static constexpr int kSquads = 4;
  static constexpr int kThreads = kSquads * kSquadThreads;
  static constexpr int kDepth = 64;
  static constexpr int kMostJobs = kChainGroup;

  // [row or column][term]. The padding spreads the lines over the banks.
  struct alignas(16) Slice {
    T at[kSide][kDepth + 4];
  };
  struct Shared {
    Slice a[kSquads], b[kSquads];
    T totals[kMostJobs][kSquadThreads];
  };

  // A slice's first element, and how much of the slice exists.
  struct Part {
    const T* corner;
    int64_t line_stride, term_stride;
    int lines, terms;
  };

  CellStepArgs<T> args;
  int gates, chains;
  Divider unit_tiles;

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    int64_t row_tile = block_in_grid();
    const int64_t first_unit = unit_tiles.take(row_tile) * kSide;
    const int64_t first_row = row_tile * kSide;
    const int squad = thread_in_block() / kSquadThreads;
    const int member = thread_in_block() % kSquadThreads;
#pragma unroll 1
    for (int job = squad; job - squad < gates * chains; job += kSquads) {
      shared.totals[job][member] = chain_total(shared, job, first_row, first_unit);
    }
    __syncthreads();
    const int64_t row = first_row + member / kSide;
    const int64_t unit = first_unit + member % kSide;
    if (squad != 0 || row >= args.cell.rows || unit >= args.cell.units) return;
    for (int gate = 0; gate < gates; ++gate) {
      T total = 0;
      for (int chain = 0; chain < chains; ++chain)
        total += shared.totals[gate * chains + chain][member];
      const int64_t column = gate * args.cell.units + unit;
      args.out(row, column) = args.bias.data == nullptr ? total : total + args.bias(row, column);
    }
    spec::cell_unit(args.cell, row, unit);
  }

 private:
  // A squad without a job keeps the barriers whole, with no terms.
  SAMEBITS_DEVICE T chain_total(Shared& shared, int job, int64_t first_row,
                                int64_t first_unit) const {
    const Input<T>& a = args.a;
    const Input<T>& b = args.b;
    const int squad = thread_in_block() / kSquadThreads;
    const int member = thread_in_block() % kSquadThreads;
    const int gate = min(job / chains, gates - 1);
    const int64_t first = job % chains * kChainLength;
    const auto terms = static_cast<int>(job < gates * chains ? a.size(1) - first : 0);
    const Part rows{&a(first_row, first), a.stride(0), a.stride(1),
                    static_cast<int>(args.cell.rows - first_row), terms};
    const Part columns{&b(first, gate * args.cell.units + first_unit), b.stride(1), b.stride(0),
                       static_cast<int>(args.cell.units - first_unit), terms};
    T total = 0;
#pragma unroll 1
    for (int start = 0; start < lesser(kChainLength, a.size(1)); start += kDepth) {
      fetch(shared.a[squad], rows, start, member);
      fetch(shared.b[squad], columns, start, member);
      __syncthreads();
#pragma unroll
      for (int term = 0; term < kDepth; term += 4) {
        const Quad<T> x = Quad<T>::load(&shared.a[squad].at[member / kSide][term]);
        const Quad<T> y = Quad<T>::load(&shared.b[squad].at[member % kSide][term]);
#pragma unroll
        for (int k = 0; k < 4; ++k) total = spec::fma(x.at[k], y.at[k], total);
      }
      __syncthreads();
    }
    return total;
  }

  // Neighbouring threads read along whichever side is adjacent in memory.
  static SAMEBITS_DEVICE void fetch(Slice& slice, const Part& part, int start, int member) {
    static_assert(kDepth == kSquadThreads);
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      const int line = part.term_stride == 1 ? i : member % kSide;
      const int term = part.term_stride == 1 ? member : i * kSide + member / kSide;
      slice.at[line][term] =
          line < part.lines && start + term < part.terms
              ? part.corner[line * part.line_stride + (start + term) * part.term_stride]
              : 0;
    }
  }
};

// Beyond this many multiply-adds, the tiled kernel's speed repays a second launch.
constexpr int64_t kLargestStep = int64_t{1} << 25;

}  // namespace

template <class T>
bool try_run(const Queue& queue, const CellStepArgs<T>& args) {
  const int64_t terms = args.a.size(1);
  const int64_t products = args.out.layout.count() * terms;
  if (products == 0 || products > kLargestStep) return false;
  const int64_t gates = args.out.size(1) / args.cell.units;
  const int64_t chains = ceil_div(terms, kChainLength);
  if (gates * chains > CellStep<T>::kMostJobs) return false;
  const int64_t unit_tiles = ceil_div(args.cell.units, CellStep<T>::kSide);
  launch(queue, "a recurrent step", ceil_div(args.cell.rows, CellStep<T>::kSide) * unit_tiles,
         CellStep<T>{args, static_cast<int>(gates), static_cast<int>(chains), Divider(unit_tiles)});
  return true;
}

template <class T>
void run(const Queue& queue, const CellArgs<T>& args) {
  launch_each(queue, "a recurrent cell", args.rows * args.units,
              CellUnit<T>{args, Divider(args.units)});
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, CellArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, CellStepArgs)

}  // namespace samebits::cuda

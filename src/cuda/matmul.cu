// Matrix multiplication: the Operand of gemm.h for a matrix with any strides. 16-bit elements are
// widened on their way from registers to shared memory.
#include "cuda/gemm.h"
#include "cuda/kernels.h"
#include "spec/matmul.h"

namespace samebits::cuda {
namespace {

template <class S>
struct Matrix {
  using Element = S;
  using Position = int64_t;
  S* data;
  int64_t batch_stride, row_stride, term_stride;
  int64_t rows;

  Matrix(const S* first, const Layout::Dim& batch, const Layout::Dim& row, const Layout::Dim& term)
      : data(const_cast<S*>(first)),
        batch_stride(batch.size > 1 ? batch.stride : 0),
        row_stride(row.size > 1 ? row.stride : 0),
        term_stride(term.size > 1 ? term.stride : 0),
        rows(row.size) {}

  // Only for an output, whose `rows` nothing reads.
  Matrix transposed() const {
    Matrix result = *this;
    std::swap(result.row_stride, result.term_stride);
    return result;
  }

  SAMEBITS_DEVICE Position row(int64_t i) const { return i * row_stride; }
  SAMEBITS_DEVICE Position term(int64_t i) const { return i * term_stride; }
  SAMEBITS_DEVICE S* base(int64_t batch) const { return data + batch * batch_stride; }
  static SAMEBITS_DEVICE int64_t offset(Position row, Position term) { return row + term; }
  static SAMEBITS_DEVICE S read(const S* base, Position row, Position term) {
    return base[row + term];
  }

  // Each thread brings runs of four elements, along the terms if those are adjacent and otherwise
  // along the rows. Where all is aligned and inside, a run is one load.
  template <class Tile>
  class Loader {
   public:
    struct Tables {};

    SAMEBITS_DEVICE Loader(const Matrix& matrix, Tables& /*tables*/, int64_t batch,
                           int64_t first_row, int64_t first_term)
        : matrix_(matrix),
          corner_(matrix.base(batch) + matrix.row(first_row) + matrix.term(first_term)),
          rows_(static_cast<int>(lesser(matrix.rows - first_row, Tile::kExtent))) {
      const int64_t across = along_terms() ? matrix.row_stride : matrix.term_stride;
      in_quads_ = (along_terms() || matrix.row_stride == 1) && across % 4 == 0 &&
                  Quad<S>::aligns(corner_) && rows_ == Tile::kExtent;
    }

    static SAMEBITS_DEVICE void prepare(int /*term*/) {}
    static SAMEBITS_DEVICE void wait_until_prepared() {}

    SAMEBITS_DEVICE void fetch(int first, int end) {
      if (along_terms()) return fetch_runs<true>(first, end);
      fetch_runs<false>(first, end);
    }

    SAMEBITS_DEVICE void store(typename Tile::Slice& slice) const {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        Quad<typename Tile::Value> values;
#pragma unroll
        for (int k = 0; k < 4; ++k)
          values.at[k] = spec::widen<typename Tile::Value>(runs_[run].at[k]);
        if (along_terms()) {
          const Start at = start<true>(run);
#pragma unroll
          for (int k = 0; k < 4; ++k) slice.at[at.term + k][at.row] = values.at[k];
        } else {
          const Start at = start<false>(run);
          values.store(&slice.at[at.term][at.row]);
        }
      }
    }

   private:
    static constexpr int kRuns = Tile::kLoads / 4;
    struct Start {
      int row, term;
    };

    SAMEBITS_DEVICE bool along_terms() const { return matrix_.term_stride == 1; }

    template <bool kAlongTerms>
    static SAMEBITS_DEVICE Start start(int run) {
      constexpr int kAcross = (kAlongTerms ? Tile::kDepth : Tile::kExtent) / 4;
      const int along = thread_in_block() % kAcross * 4;
      const int line = thread_in_block() / kAcross + run * (Tile::kThreads / kAcross);
      return kAlongTerms ? Start{line, along} : Start{along, line};
    }

    template <bool kAlongTerms>
    SAMEBITS_DEVICE void fetch_runs(int first, int end) {
      if (in_quads_ && first + Tile::kDepth <= end) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          const Start at = start<kAlongTerms>(run);
          runs_[run] =
              Quad<S>::load(corner_ + (kAlongTerms ? matrix_.row(at.row) + first + at.term
                                                   : matrix_.term(first + at.term) + at.row));
        }
        return;
      }
#pragma unroll
      for (int i = 0; i < Tile::kLoads; ++i) {
        const Start at = start<kAlongTerms>(i / 4);
        const int row = at.row + (kAlongTerms ? 0 : i % 4);
        const int term = first + at.term + (kAlongTerms ? i % 4 : 0);
        runs_[i / 4].at[i % 4] =
            row < rows_ && term < end ? read(corner_, matrix_.row(row), matrix_.term(term)) : S{};
      }
    }

    const Matrix& matrix_;
    const S* corner_;
    int rows_;
    bool in_quads_;
    Quad<S> runs_[kRuns];
  };
};

}  // namespace

template <class S>
void run(const Queue& queue, const MatmulArgs<S>& args) {
  const auto& [a, b, out, bias, scale] = args;
  Gemm<Matrix<S>> problem{{out.size(0), out.size(1), out.size(2), a.size(2)},
                          {a.data, a.layout[0], a.layout[1], a.layout[2]},
                          {b.data, b.layout[0], b.layout[2], b.layout[1]},
                          {out.data, out.layout[0], out.layout[1], out.layout[2]},
                          {},
                          scale};
  if (bias.data != nullptr) {
    problem.bias = {bias.data, bias.stride(0), bias.stride(1), bias.stride(2)};
  }
  gemm(queue, "a matrix product", problem.out.row_stride == 1 ? problem.transposed() : problem);
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, MatmulArgs)
SAMEBITS_16_BIT_TYPES(SAMEBITS_CUDA_KERNEL, MatmulArgs)

}  // namespace samebits::cuda

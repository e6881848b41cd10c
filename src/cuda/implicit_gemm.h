// The Operand of gemm.h for an implicit GEMM. A convolution's im2col matrix is never built: each
// element is found in the tensor, or is padding.
#pragma once

#include "cuda/indexing.h"
#include "spec/convolution.h"

namespace samebits::cuda {

// What a row or a term adds to an element's offset and to its three coordinates. Both add modulo
// 2^32, so a negative coordinate is simply a very large one.
struct alignas(16) Place {
  uint32_t offset = 0;
  uint32_t at[kSpatialRank] = {};
};

// Coordinates must stay below this in magnitude, so that a row or a term past the end is still
// outside.
inline constexpr int64_t kCoordinateLimit = int64_t{1} << 29;

// Maps a row or term of the matrix to its Place. The index is read as a number of four digits.
class IndexMap {
 public:
  // Digits are added from the outermost. A step in one moves the offset, and the coordinate of
  // `axis` if it has one.
  IndexMap& digit(int64_t size, int64_t offset_step, int axis = 0, int64_t axis_step = 0) {
    sizes_[digits_] = Divider(size);
    steps_[digits_].offset = static_cast<uint32_t>(offset_step);
    steps_[digits_++].at[axis] = static_cast<uint32_t>(axis_step);
    count_ *= size;
    return *this;
  }

  // A digit that walks along one axis of a tensor, from `start` in steps of `step`.
  template <class T>
  IndexMap& axis(const Output<T>& tensor, int axis, int64_t size, int64_t start, int64_t step) {
    origin_.offset += static_cast<uint32_t>(start * tensor.stride(2 + axis));
    origin_.at[axis] = static_cast<uint32_t>(start);
    return digit(size, step * tensor.stride(2 + axis), axis, step);
  }

  int64_t count() const { return count_; }

  // How far apart neighbouring indices are in memory.
  int64_t spacing() const {
    for (int d = digits_ - 1; d >= 0; --d) {
      if (sizes_[d].divisor() > 1) return std::abs(static_cast<int32_t>(steps_[d].offset) + 0L);
    }
    return INT64_MAX;
  }

  SAMEBITS_DEVICE Place operator()(int64_t i) const {
    Place place = origin_;
    if (i >= count_) place.at[0] = 2 * kCoordinateLimit;
    if (i >= count_) return place;
#pragma unroll 1
    for (int d = digits_ - 1; d >= 0; --d) {
      const auto digit = static_cast<uint32_t>(sizes_[d].take(i));
      place.offset += digit * steps_[d].offset;
#pragma unroll
      for (int axis = 0; axis < kSpatialRank; ++axis) place.at[axis] += digit * steps_[d].at[axis];
    }
    return place;
  }

 private:
  Place origin_;
  Place steps_[4];
  Divider sizes_[4];
  int digits_ = 0;
  int64_t count_ = 1;
};

template <class T>
struct ImplicitOperand {
  using Element = T;
  using Position = Place;
  T* data;
  int64_t batch_stride;
  IndexMap rows, terms;
  uint32_t bounds[kSpatialRank];
  bool along_terms;

  // Batches are `channels` apart in dimension `dim`.
  ImplicitOperand(const Output<T>& tensor, int dim, int64_t channels, const IndexMap& rows,
                  const IndexMap& terms)
      : data(tensor.data),
        batch_stride(channels * tensor.stride(dim)),
        rows(rows),
        terms(terms),
        along_terms(terms.spacing() < rows.spacing()) {
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      bounds[axis] = static_cast<uint32_t>(tensor.size(2 + axis));
    }
  }

  ImplicitOperand transposed() const {
    ImplicitOperand result = *this;
    std::swap(result.rows, result.terms);
    return result;
  }

  SAMEBITS_DEVICE Place row(int64_t i) const { return rows(i); }
  SAMEBITS_DEVICE Place term(int64_t i) const { return terms(i); }
  SAMEBITS_DEVICE T* base(int64_t batch) const { return data + batch * batch_stride; }
  static SAMEBITS_DEVICE int64_t offset(const Place& row, const Place& term) {
    return uint32_t{row.offset + term.offset};
  }

  SAMEBITS_DEVICE T read(const T* base, Place row, Place term) const {
    const bool inside = row.at[0] + term.at[0] < bounds[0] && row.at[1] + term.at[1] < bounds[1] &&
                        row.at[2] + term.at[2] < bounds[2];
    return inside ? base[offset(row, term)] : 0;
  }

  // Places come from tables in shared memory. A warp's lanes run along whichever index is nearer in
  // memory, so each thread keeps one place of that index for a whole slice.
  template <class Tile>
  class Loader {
   public:
    struct Tables {
      Place rows[Tile::kExtent];
      Place terms[Tile::kStretch];
    };

    SAMEBITS_DEVICE Loader(const ImplicitOperand& gather, Tables& tables, int64_t batch,
                           int64_t first_row, int64_t first_term)
        : gather_(gather), tables_(tables), base_(gather.base(batch)), first_term_(first_term) {
      const int i = thread_in_block();
      if (i < Tile::kExtent) tables.rows[i] = gather.row(first_row + i);
    }

    SAMEBITS_DEVICE void prepare(int first) {
      const int i = thread_in_block();
      if (i < Tile::kStretch) tables_.terms[i] = gather_.term(first_term_ + first + i);
    }
    static SAMEBITS_DEVICE void wait_until_prepared() { __syncthreads(); }

    // A span ends on a whole slice, or with the terms, where the places are outside.
    SAMEBITS_DEVICE void fetch(int first, int /*end*/) {
      if (gather_.along_terms) return fetch_along<true>(first % Tile::kStretch);
      fetch_along<false>(first % Tile::kStretch);
    }

    SAMEBITS_DEVICE void store(typename Tile::Slice& slice) const {
      if (gather_.along_terms) return store_along<true>(slice);
      store_along<false>(slice);
    }

   private:
    struct Slot {
      int row, term;
    };

    template <bool kAlongTerms>
    static SAMEBITS_DEVICE Slot element(int i) {
      constexpr int kAcross = kAlongTerms ? Tile::kDepth : Tile::kExtent;
      const int along = thread_in_block() % kAcross;
      const int line = thread_in_block() / kAcross + i * (Tile::kThreads / kAcross);
      return kAlongTerms ? Slot{line, along} : Slot{along, line};
    }

    template <bool kAlongTerms>
    SAMEBITS_DEVICE void fetch_along(int first) {
#pragma unroll
      for (int i = 0; i < Tile::kLoads; ++i) {
        const Slot at = element<kAlongTerms>(i);
        values_[i] = gather_.read(base_, tables_.rows[at.row], tables_.terms[first + at.term]);
      }
    }

    template <bool kAlongTerms>
    SAMEBITS_DEVICE void store_along(typename Tile::Slice& slice) const {
#pragma unroll
      for (int i = 0; i < Tile::kLoads; ++i) {
        const Slot at = element<kAlongTerms>(i);
        slice.at[at.term][at.row] = values_[i];
      }
    }

    const ImplicitOperand& gather_;
    Tables& tables_;
    const T* base_;
    int64_t first_term_;
    T values_[Tile::kLoads];
  };
};

}  // namespace samebits::cuda

// The GEMM macrokernel, between gemm.cc and the microkernel.
//
// It takes k in steps of one chain (256). For each step it packs b into panels, which stay in the
// L2 cache, and then passes bands of a's rows over them. `a` is packed only where its strides would
// defeat the caches, or its elements need widening. Each band prefetches for the next.
#include "cpu/gemm_macrokernel.h"

#include <array>
#include <bit>
#include <numeric>

#include "cpu/buffer.h"
#include "cpu/cursor.h"
#include "cpu/prefetch.h"

namespace samebits::cpu {
namespace {

// The rows that meet a panel together: whole tiles, and whole vectors to transpose.
constexpr int64_t kBandRows = 48;
// Rows this far apart fall into different cache sets.
constexpr int64_t kPackedRowStride = kChainLength + 16;
constexpr int64_t kMaxPanels = 16;  // of 64 bytes, the narrowest
// This many totals stay in the L2 cache from one chain to the next.
constexpr int64_t kCachedTotals = 80 << 10;

constexpr auto kAdjacent = [] {
  std::array<int64_t, kChainLength> offsets{};
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}();

template <class T>
struct Packed {
  alignas(64) T panels[kChainLength * kMaxBlockColumns<T>];
  alignas(64) T band[kBandRows * kPackedRowStride];
};

template <class T>
Packed<T>& thread_packed() {
  thread_local const Buffer<Packed<T>> packed = allocate<Packed<T>>(1);
  return packed[0];
}

// `size` is a power of two. In a tiny product, divisions would cost more than the arithmetic.
int64_t pieces(int64_t count, int64_t size) {
  return (count + size - 1) >> std::countr_zero(static_cast<uint64_t>(size));
}

// A piece that is, or is mostly, a plain matrix. Other layouts are left to the hardware's
// prefetcher.
template <class S>
Region region_of(const GemmOperand<S>& operand, const S* corner, int64_t free, int64_t depth) {
  const Layout::Dim terms = operand.depth.innermost();
  if (operand.free.rank != 1 || terms.size < depth / 2) return {};
  if (terms.stride == 1) return Region::of(corner, operand.free[0].stride, free, depth);
  if (operand.free[0].stride == 1) return Region::of(corner, terms.stride, depth, free);
  return {};
}

template <class S>
class Macrokernel {
  using T = Compute<S>;
  static constexpr bool kWidens = !std::is_same_v<S, T>;

 public:
  Macrokernel(const Simd& simd, const Gemm<S>& problem, const BlockPlace& place,
              const BlockSums<T>& sums)
      : loops_(simd.loops<T>()),
        pack_(simd.storage<S>().pack),
        problem_(problem),
        sums_(sums),
        rows_(place.rows),
        columns_(place.columns),
        width_(loops_.panel_width()),
        panel_count_(pieces(columns_, width_)),
        packs_a_(kWidens || packing_pays()),
        a_(problem.a.data + problem.a.batch.offset(place.batch) +
           (problem.depthwise ? place.first_column : 0)),
        b_(problem.b.data + problem.b.batch.offset(place.batch)) {
    Cursor(problem.a.free, place.first_row).take_offsets(rows_, a_rows_);
    Cursor(problem.b.free, place.first_column).take_offsets(columns_, b_columns_);
  }

  void run(int64_t begin, int64_t end) {
    Cursor a_cursor(problem_.a.depth, begin);
    Cursor b_cursor(problem_.b.depth, begin);
    for (int64_t at = begin; at < end; at += kChainLength) {
      depth_ = lesser(kChainLength, end - at);
      adjacent_terms_ = packs_a_ || a_cursor.is_adjacent(depth_);
      a_cursor.take_offsets(depth_, a_depth_);
      if (depth_ >= kStepsAhead) std::copy_n(a_depth_, kStepsAhead, a_depth_ + depth_);
      b_cursor.take_offsets(depth_, b_depth_);
      next_ = {lesser(kChainLength, end - at - depth_), a_cursor.offset(), b_cursor.offset()};
      const bool is_one_chain = problem_.order != GemmOrder::chain_sum;
      const bool has_totals = at != begin || problem_.order == GemmOrder::continued_chain;
      MicrokernelArgs<T> chains{.a = {in_place(a_), a_rows_},
                                .a_depth = a_depth_,
                                .depth = depth_,
                                .totals = sums_.totals,
                                .totals_stride = sums_.stride,
                                .accumulate = has_totals && !is_one_chain,
                                .epilogue = next_.depth == 0 ? sums_.epilogue : nullptr,
                                .resumes = has_totals && is_one_chain};
      const bool fetches = depth_ >= kLongChain && rows_ > kBandRows;
      fetches ? multiply_and_fetch(chains) : multiply(chains);
    }
  }

 private:
  struct Panel {
    const T* data;
    int64_t stride;
    Microkernel<T> full, last;
  };

  // The microkernel cannot read elements that need widening.
  static const T* in_place(const S* data) {
    if constexpr (kWidens) {
      return nullptr;
    } else {
      return data;
    }
  }

  PrefetchQueue prefetch_queue() const {
    return {depth_ / kStepsPerFetch,
            (2 * columns_ <= width_ ? width_ / 2 : width_) * int64_t{sizeof(T)}};
  }

  void multiply(MicrokernelArgs<T>& chains) {
    for (int64_t first = 0; first < rows_; first += kBandRows) multiply_band(chains, first, [] {});
  }

  void multiply_and_fetch(MicrokernelArgs<T>& chains) {
    PrefetchQueue next_chain = prefetch_queue();
    next_chain.add(
        region_of(problem_.b, b_ + b_columns_[0] + next_.b_offset, columns_, next_.depth));
    for (int64_t first = 0; first < rows_; first += kBandRows) {
      PrefetchQueue next_band = needs_of_band(chains, first + kBandRows);
      multiply_band(chains, first, [&] {
        chains.upcoming = next_band.empty() ? next_chain.take() : next_band.take();
      });
    }
  }

  // As many panels as fit stay in the L1 cache together, so a short product writes long runs
  // of its result.
  template <class Prepare>
  void multiply_band(MicrokernelArgs<T>& chains, int64_t first, const Prepare& before_tile) {
    const int64_t end = lesser(first + kBandRows, rows_);
    if (packs_a_) pack_band(chains, first, end);
    const int64_t together = panel_count_ == 1 ? 1 : std::max<int64_t>(kLongChain / depth_, 1);
    for (int64_t from = 0; from < panel_count_; from += together) {
      const int64_t to = lesser(from + together, panel_count_);
      for (int64_t p = from; first == 0 && p < to; ++p) {
        panels_[p] = find_panel(p, /*slot=*/rows_ > kBandRows ? p : p - from);
      }
      for (int64_t row = first; row < end; row += kTileRows) {
        for (int64_t p = from; p < to; ++p) {
          chains.panel = panels_[p].data;
          chains.panel_stride = panels_[p].stride;
          before_tile();
          (row + kTileRows < rows_ ? panels_[p].full : panels_[p].last)(chains, row, p * width_);
        }
      }
    }
  }

  // What the band that starts at `row` reads and writes. After the last comes the next chain.
  PrefetchQueue needs_of_band(const MicrokernelArgs<T>& chains, int64_t row) const {
    PrefetchQueue needs = prefetch_queue();
    if (row >= rows_) {
      needs.add(region_of(problem_.a, a_ + a_rows_[0] + next_.a_offset, kBandRows, next_.depth));
      return needs;
    }
    const int64_t rows = lesser(kBandRows, rows_ - row);
    needs.add(region_of(problem_.a, a_ + a_rows_[row] + a_depth_[0], rows, depth_));
    if (chains.epilogue != nullptr) {
      const OffsetRows<T> out = chains.epilogue->out;
      needs.add(Region::of(out[row], out.offsets[1] - out.offsets[0], rows, columns_));
    }
    if ((chains.accumulate || chains.epilogue == nullptr) && rows_ * columns_ > kCachedTotals) {
      needs.add(Region::of(sums_.totals + row * sums_.stride, sums_.stride, rows, columns_));
    }
    return needs;
  }

  // The tiles read `a` where it lies, unless its strides would defeat the caches.
  bool packing_pays() const {
    if (problem_.depthwise) return false;
    const int64_t depth_stride = problem_.a.depth.innermost().stride;
    if (depth_stride == 1) {
      return panel_count_ >= 8 && problem_.a.free.innermost().stride % (4 * kCacheAliasing) == 0;
    }
    return panel_count_ >= 6 || (panel_count_ >= 2 && depth_stride % kCacheAliasing == 0);
  }

  // Copies rows [first, end) of `a`, and has `chains` read the copy.
  void pack_band(MicrokernelArgs<T>& chains, int64_t first, int64_t end) {
    fill_offsets(packed_rows_ + first, end - first, kPackedRowStride);
    pack_({packed_.band, packed_rows_ + first}, {a_, a_rows_ + first}, end - first, a_depth_,
          depth_);
    chains.a = {packed_.band, packed_rows_};
    chains.a_depth = kAdjacent.data();
  }

  // Whether the tiles can read b where it lies, as fast as they would a copy.
  bool is_panel(const int64_t* columns, int64_t count) const {
    const Layout& depth = problem_.b.depth;
    if (kWidens || depth.rank != 1 || (count & (loops_.lanes - 1)) != 0) return false;
    const int64_t widest = rows_ > 2 * kBandRows ? width_ : kPanelColumns;
    return (std::abs(depth[0].stride) <= widest || rows_ <= kTileRows) && adjacent(columns, count);
  }

  // If it must be copied, it goes to that slot.
  Panel find_panel(int64_t index, int64_t slot) const {
    const int64_t* columns = b_columns_ + index * width_;
    const int64_t count = lesser(width_, columns_ - index * width_);
    const auto vectors = static_cast<int>(pieces(count, loops_.lanes));
    if (is_panel(columns, count)) {
      return with_loops(in_place(b_) + b_depth_[0] + columns[0], problem_.b.depth[0].stride,
                        vectors);
    }
    T* copy = packed_.panels + slot * depth_ * width_;
    const int64_t stride = int64_t{vectors} * loops_.lanes;
    int64_t rows[kChainLength];
    fill_offsets(rows, depth_, stride);
    if (count < stride) std::fill_n(copy, depth_ * stride, T(0));
    pack_({copy, rows}, {b_, b_depth_}, depth_, columns, count);
    return with_loops(copy, stride, vectors);
  }

  Panel with_loops(const T* data, int64_t stride, int vectors) const {
    const bool half = 2 * vectors == loops_.tile_vectors;
    const bool whole = (vectors == loops_.tile_vectors || half) &&
                       stride == int64_t{vectors} * loops_.lanes && depth_ % kStepsPerFetch == 0 &&
                       !problem_.depthwise;
    const auto loop = [&](int64_t rows) {
      if (whole && rows == kTileRows) return loops_.full_tile_microkernel(half, adjacent_terms_);
      return loops_.microkernel(static_cast<int>(rows), vectors,
                                problem_.depthwise ? TileKind::depthwise : TileKind::plain);
    };
    return {data, stride, loop(kTileRows), loop((rows_ - 1) % kTileRows + 1)};
  }

  const Loops<T>& loops_;
  decltype(StorageLoops<S>::pack) pack_;
  const Gemm<S>& problem_;
  const BlockSums<T>& sums_;
  Packed<T>& packed_ = thread_packed<T>();
  int64_t rows_, columns_;
  int64_t width_, panel_count_;
  bool packs_a_;
  const S* a_;
  const S* b_;
  int64_t a_rows_[kMaxBlockRows];
  int64_t b_columns_[kMaxBlockColumns<T>];

  // Of the current chain.
  int64_t depth_;
  bool adjacent_terms_;  // in a, as the tiles read it
  int64_t a_depth_[kChainLength + kStepsAhead];
  int64_t b_depth_[kChainLength];
  int64_t packed_rows_[kMaxBlockRows];
  Panel panels_[kMaxPanels];
  struct {
    int64_t depth, a_offset, b_offset;
  } next_;
};

}  // namespace

template <class S>
void run_macrokernel(const Simd& simd, const Gemm<S>& problem, const BlockPlace& place,
                     int64_t begin, int64_t end, const BlockSums<Compute<S>>& sums) {
  Macrokernel<S>(simd, problem, place, sums).run(begin, end);
}

SAMEBITS_INSTANTIATE_STORED(run_macrokernel)

}  // namespace samebits::cpu

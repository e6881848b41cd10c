// Strided copies. A copy is cut into patches of 64 by 64, which simd/pack.cc moves or transposes.
#include "cpu/copy.h"

#include <cstdlib>

#include "cpu/cursor.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kBlockSide = 64;

// The dimensions of a copy, outermost in the destination first, merged where both sides allow.
struct CopyPlan {
  Layout to;
  Layout from;

  CopyPlan(const Layout& to_layout, const Layout& from_layout) {
    int order[kMaxRank];
    int rank = 0;
    for (int d = 0; d < to_layout.rank; ++d) {
      if (to_layout[d].size == 1) continue;
      int at = rank++;
      for (; at > 0 && to_layout[order[at - 1]].stride < to_layout[d].stride; --at) {
        order[at] = order[at - 1];
      }
      order[at] = d;
    }
    for (int i = 0; i < rank; ++i) append(to_layout[order[i]], from_layout[order[i]]);
    while (to.rank < 2) {
      to.push(to.innermost());
      from.push(from.innermost());
      to[0] = from[0] = {1, 0};
    }
    // Where the source's adjacent dimension is another, the two make the block to transpose.
    for (int d = 0; d < to.rank - 2 && from.innermost().stride > 1; ++d) {
      if (from[d].stride != 1) continue;
      std::swap(to[d], to[to.rank - 2]);
      std::swap(from[d], from[to.rank - 2]);
    }
  }

 private:
  void append(Layout::Dim to_dim, Layout::Dim from_dim) {
    if (to.rank > 0 && to.innermost().stride == to_dim.size * to_dim.stride &&
        from.innermost().stride == from_dim.size * from_dim.stride) {
      to_dim.size = from_dim.size = to_dim.size * to.innermost().size;
      --to.rank;
      --from.rank;
    }
    to.push(to_dim);
    from.push(from_dim);
  }
};

template <class T>
struct Patch {
  T* to;
  const T* from;
  int64_t rows, to_row_stride, from_row_stride;
  int64_t columns, to_column_stride, from_column_stride;
};

template <class T>
void copy_patch(const Simd& simd, const Patch<T>& patch) {
  if (patch.to_column_stride == 1 && patch.from_column_stride > 0 && patch.columns <= kBlockSide) {
    int64_t to_rows[kBlockSide];
    int64_t from_rows[kBlockSide];
    int64_t from_columns[kBlockSide];
    fill_offsets(to_rows, patch.rows, patch.to_row_stride);
    fill_offsets(from_rows, patch.rows, patch.from_row_stride);
    fill_offsets(from_columns, patch.columns, patch.from_column_stride);
    return simd.storage<T>().pack({patch.to, to_rows}, {patch.from, from_rows}, patch.rows,
                                  from_columns, patch.columns);
  }
  for (int64_t r = 0; r < patch.rows; ++r) {
    T* to = patch.to + r * patch.to_row_stride;
    const T* from = patch.from + r * patch.from_row_stride;
    if (patch.to_column_stride == 1) {
      read_run(to, from, patch.from_column_stride, patch.columns);
      continue;
    }
    for (int64_t c = 0; c < patch.columns; ++c) {
      to[c * patch.to_column_stride] = from[c * patch.from_column_stride];
    }
  }
}

int64_t run_length(const int64_t* offsets, int64_t count) {
  int64_t length = 1;
  while (length < count && offsets[length] == offsets[0] + length) ++length;
  return length;
}

// Writes each run of adjacent `inner` offsets with one gather.
template <class S>
void spread_runs(const Simd& simd, S* to, const int64_t* outer, int64_t outer_count,
                 const int64_t* inner, int64_t inner_count, const Compute<S>* block,
                 int64_t outer_stride, int64_t inner_stride) {
  int64_t block_outer[kMaxSpread];
  int64_t block_inner[kMaxSpread];
  fill_offsets(block_outer, outer_count, outer_stride);
  fill_offsets(block_inner, inner_count, inner_stride);
  for (int64_t i = 0, length = 0; i < inner_count; i += length) {
    length = run_length(inner + i, inner_count - i);
    simd.storage<S>().unpack({to + inner[i], outer}, {block, block_outer}, outer_count,
                             block_inner + i, length);
  }
}

// Whether one of the first runs is worth a gather: the very first may be the end of a long one.
bool has_runs(const int64_t* offsets, int64_t count) {
  constexpr int64_t kUsefulRun = 4;
  const int64_t first = run_length(offsets, lesser(count, kUsefulRun));
  return first == kUsefulRun ||
         (count >= first + kUsefulRun && adjacent(offsets + first, kUsefulRun));
}

}  // namespace

template <class T>
void copy(const Machine& machine, const Output<T>& to, const Input<T>& from) {
  if (to.layout.count() == 0) return;
  CopyPlan plan(to.layout, from.layout);
  const int rank = plan.to.rank;
  const Patch<T> whole{to.data,
                       from.data,
                       plan.to[rank - 2].size,
                       plan.to[rank - 2].stride,
                       plan.from[rank - 2].stride,
                       plan.to[rank - 1].size,
                       plan.to[rank - 1].stride,
                       plan.from[rank - 1].stride};
  plan.to.rank = plan.from.rank = rank - 2;
  const int64_t width = whole.from_column_stride > 1 ? kBlockSide : kMinimumTaskWork;
  const int64_t across = ceil_div(whole.columns, width);
  const int64_t blocks = ceil_div(whole.rows, kBlockSide) * across;
  const int64_t work = lesser(whole.rows, kBlockSide) * lesser(whole.columns, width);
  parallel_each(machine.pool, plan.to.count() * blocks, work, [&](int64_t task) {
    const int64_t row = task % blocks / across * kBlockSide;
    const int64_t column = task % across * width;
    Patch<T> patch = whole;
    patch.to +=
        plan.to.offset(task / blocks) + row * whole.to_row_stride + column * whole.to_column_stride;
    patch.from += plan.from.offset(task / blocks) + row * whole.from_row_stride +
                  column * whole.from_column_stride;
    patch.rows = lesser(kBlockSide, whole.rows - row);
    patch.columns = lesser(width, whole.columns - column);
    copy_patch(*machine.simd, patch);
  });
}

template <class S>
void spread(const Simd& simd, S* to, Placement place, const Compute<S>* block, int64_t stride,
            int64_t rows, int64_t columns) {
  if (has_runs(place.columns, columns)) {
    return spread_runs(simd, to, place.rows, rows, place.columns, columns, block, stride, 1);
  }
  if (has_runs(place.rows, rows)) {
    return spread_runs(simd, to, place.columns, columns, place.rows, rows, block, 1, stride);
  }
  const bool rows_are_nearer =
      rows > 1 &&
      (columns == 1 || place.rows[1] - place.rows[0] < place.columns[1] - place.columns[0]);
  for (int64_t c = 0; rows_are_nearer && c < columns; ++c) {
    for (int64_t r = 0; r < rows; ++r)
      to[place.rows[r] + place.columns[c]] = spec::narrow<S>(block[r * stride + c]);
  }
  for (int64_t r = 0; !rows_are_nearer && r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      to[place.rows[r] + place.columns[c]] = spec::narrow<S>(block[r * stride + c]);
    }
  }
}

SAMEBITS_INSTANTIATE(copy)
SAMEBITS_INSTANTIATE_STORED(spread)

}  // namespace samebits::cpu

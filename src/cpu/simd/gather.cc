// Copies a block between layouts, by whole vectors or in-register transposes where it can.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

template <int kCount>
SAMEBITS_INLINE bool adjacent(const int64_t* offsets) {
  int64_t differences = 0;
  for (int i = 1; i < kCount; ++i) differences |= offsets[i] - offsets[0] - i;
  return differences == 0;
}

void gather_elements(OffsetRows<float> to, OffsetRows<const float> from, int64_t row,
                     const int64_t* columns, int64_t begin, int64_t end) {
  float* out = to[row];
  const float* in = from[row];
  for (int64_t c = begin; c < end; ++c) out[c] = in[columns[c]];
}

}  // namespace

void gather(OffsetRows<float> to, OffsetRows<const float> from, int64_t rows,
            const int64_t* columns, int64_t count) {
  if (count < kLanes) {
    for (int64_t r = 0; r < rows; ++r) gather_elements(to, from, r, columns, 0, count);
    return;
  }
  for (int64_t next = 0; next < count;) {
    // The last vector overlaps the one before it.
    const int64_t c = lesser(next, count - kLanes);
    next = c + kLanes;
    if (adjacent<kLanes>(columns + c)) {
      while (next + kLanes <= count && adjacent<kLanes + 1>(columns + next - 1)) next += kLanes;
      for (int64_t r = 0; r < rows; ++r) {
        const float* in = from[r] + columns[c];
        float* out = to[r] + c;
        for (int64_t i = 0; i < next - c; i += kLanes) store(out + i, load(in + i));
        // The next panel of a matrix usually lies there.
        __builtin_prefetch(in + (next - c) + kLanes, 0, 2);
      }
      continue;
    }
    int64_t offsets[kLanes];
    for (int i = 0; i < kLanes; ++i) offsets[i] = columns[c + i];
    for (int64_t r = 0; r < rows;) {
      if (r + 4 <= rows && adjacent<4>(from.offsets + r)) {
        Floats block[4];
        load_transposed(from[r], offsets, block);
#pragma GCC unroll 4
        for (const Floats& row : block) store(to[r++] + c, row);
      } else {
        gather_elements(to, from, r++, columns, c, next);
      }
    }
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

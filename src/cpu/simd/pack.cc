// Copies a block between layouts, by whole vectors or in-register transposes where it can.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

constexpr int kQuad = 4;

template <int kCount>
SAMEBITS_INLINE bool adjacent(const int64_t* offsets) {
  int64_t differences = 0;
  for (int i = 1; i < kCount; ++i) differences |= offsets[i] - offsets[0] - i;
  return differences == 0;
}

SAMEBITS_INLINE int64_t run_length(const int64_t* offsets, int64_t count) {
  int64_t length = 1;
  while (length + kLanes <= count && adjacent<kLanes + 1>(offsets + length - 1)) length += kLanes;
  while (length < count && offsets[length] == offsets[0] + length) ++length;
  return length;
}

// Rows of at least kWidth adjacent elements. Each row's last piece overlaps the one before it.
template <int kWidth>
void copy_runs(OffsetRows<float> to, OffsetRows<const float> from, int64_t rows, int64_t length) {
  const auto move = [](float* out, const float* in) {
    if constexpr (kWidth == kLanes) {
      store(out, load(in));
    } else {
      std::memcpy(out, in, kWidth * sizeof(float));
    }
  };
  for (int64_t r = 0; r < rows; ++r) {
    const float* in = from[r];
    float* out = to[r];
    for (int64_t i = 0; i + kWidth < length; i += kWidth) move(out + i, in + i);
    move(out + length - kWidth, in + length - kWidth);
    // The next panel of a matrix usually lies there.
    if constexpr (kWidth == kLanes) __builtin_prefetch(in + length + kLanes, 0, 2);
  }
}

bool is_every_other(const int64_t* offsets) {
  int64_t differences = 0;
  for (int64_t i = 1; i < kLanes; ++i) differences |= offsets[i] - offsets[0] - 2 * i;
  return differences == 0;
}

// Up to a vector of columns that are not adjacent.
void gather_vector(OffsetRows<float> to, OffsetRows<const float> from, int64_t rows,
                   const int64_t* columns, int64_t count) {
  int64_t offsets[kLanes];
  for (int i = 0; i < kLanes; ++i) offsets[i] = columns[lesser(i, count - 1)];
  if (is_every_other(offsets)) {
    for (int64_t r = 0; r < rows; ++r) store(to[r], load_every_other(from[r] + offsets[0]));
    return;
  }
  const bool worth_transposing = kQuad * count > kLanes;
  for (int64_t r = 0; r < rows;) {
    // The last four rows may overlap those before them.
    const int64_t quad = lesser(r, rows - kQuad);
    if (worth_transposing && r + kLanes <= rows && adjacent<kLanes>(from.offsets + r)) {
      Floats block[kLanes];
      load_square(from[r], offsets, block);
#pragma GCC unroll 16
      for (const Floats& row : block) store(to[r++], row, count);
    } else if (worth_transposing && quad >= 0 && adjacent<kQuad>(from.offsets + quad)) {
      Floats block[kQuad];
      load_transposed(from[r = quad], offsets, block);
#pragma GCC unroll 4
      for (const Floats& row : block) store(to[r++], row, count);
    } else {
      float* out = to[r];
      const float* in = from[r++];
      for (int64_t c = 0; c < count; ++c) out[c] = in[offsets[c]];
    }
  }
}

}  // namespace

void gather(OffsetRows<float> to, OffsetRows<const float> from, int64_t rows,
            const int64_t* columns, int64_t count) {
  for (int64_t c = 0, length = 0; c < count; c += length) {
    length = run_length(columns + c, count - c);
    const OffsetRows<float> out{to.data + c, to.offsets};
    const OffsetRows<const float> in{from.data + columns[c], from.offsets};
    if (length >= kLanes) {
      copy_runs<kLanes>(out, in, rows, length);
    } else if (length >= kQuad) {
      copy_runs<kQuad>(out, in, rows, length);
    } else if (c + length == count ||
               (c + length + kQuad <= count && adjacent<kQuad>(columns + c + length))) {
      copy_runs<1>(out, in, rows, length);
    } else {
      length = lesser(kLanes, count - c);
      // Without masked stores, a whole vector that overlaps the last is cheaper.
      const int64_t back = count >= kLanes ? kLanes - length : 0;
      gather_vector({out.data - back, to.offsets}, from, rows, columns + c - back, length + back);
    }
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

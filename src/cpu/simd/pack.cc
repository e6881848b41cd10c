// Packing: copies a block between two layouts, and converts 16-bit elements on the way.
//
// GEMM packs its panels with this, and every layout change on the CPU goes through it. Runs of
// adjacent columns move as whole vectors, and runs of adjacent rows through in-register transposes.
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

template <int kStep>
SAMEBITS_INLINE int64_t run_length(const int64_t* offsets, int64_t count) {
  int64_t length = 1;
  while (length + kStep <= count && adjacent<kStep + 1>(offsets + length - 1)) length += kStep;
  while (length < count && offsets[length] == offsets[0] + length) ++length;
  return length;
}

// One of the two types is the other's compute type.
template <class To, class From>
class Packer {
 public:
  static void copy_block(OffsetRows<To> to, OffsetRows<const From> from, int64_t rows,
                         const int64_t* columns, int64_t count) {
    for (int64_t c = 0, length = 0; c < count; c += length) {
      length = run_length<kWidth>(columns + c, count - c);
      const OffsetRows<To> out{to.data + c, to.offsets};
      const OffsetRows<const From> in{from.data + columns[c], from.offsets};
      if (length >= kWidth) {
        copy_runs<kWidth>(out, in, rows, length);
      } else if (length >= kQuad) {
        copy_runs<kQuad>(out, in, rows, length);
      } else if (c + length == count ||
                 (c + length + kQuad <= count && adjacent<kQuad>(columns + c + length))) {
        copy_runs<1>(out, in, rows, length);
      } else {
        length = lesser(kWidth, count - c);
        // Without masked stores, a whole vector that overlaps the last is cheaper.
        const int64_t back = count >= kWidth ? kWidth - length : 0;
        gather_vector({out.data - back, to.offsets}, from, rows, columns + c - back, length + back);
      }
    }
  }

  static void copy_run(To* to, const From* from, int64_t count) {
    int64_t i = 0;
    for (; i + kWidth <= count; i += kWidth) move<kWidth>(to + i, from + i);
    if (i < count) store(to + i, load(from + i, count - i), count - i);
  }

 private:
  using T = Compute<From>;
  static constexpr int kWidth = kLanes<T>;
  static constexpr int kBlock = kBlockLanes<T>;

  template <int kCount>
  static SAMEBITS_INLINE void move(To* to, const From* from) {
    if constexpr (kCount == kWidth) {
      store(to, load(from));
    } else if constexpr (std::is_same_v<To, From>) {
      std::memcpy(to, from, kCount * sizeof(To));
    } else {
      for (int i = 0; i < kCount; ++i) to[i] = spec::narrow<To>(spec::widen<T>(from[i]));
    }
  }

  // Rows of at least kCount adjacent elements. Each row's last piece overlaps the one before it.
  template <int kCount>
  static void copy_runs(OffsetRows<To> to, OffsetRows<const From> from, int64_t rows,
                        int64_t length) {
    for (int64_t r = 0; r < rows; ++r) {
      const From* in = from[r];
      To* out = to[r];
      for (int64_t i = 0; i + kCount < length; i += kCount) move<kCount>(out + i, in + i);
      move<kCount>(out + length - kCount, in + length - kCount);
      // The next panel of a matrix usually lies there.
      if constexpr (kCount == kWidth) __builtin_prefetch(in + length + kWidth, 0, 2);
    }
  }

  static bool is_every_other(const int64_t* offsets) {
    int64_t differences = 0;
    for (int64_t i = 1; i < kWidth; ++i) differences |= offsets[i] - offsets[0] - 2 * i;
    return differences == 0;
  }

  // Up to a vector of columns that are not adjacent.
  static void gather_vector(OffsetRows<To> to, OffsetRows<const From> from, int64_t rows,
                            const int64_t* columns, int64_t count) {
    int64_t offsets[kWidth];
    for (int i = 0; i < kWidth; ++i) offsets[i] = columns[lesser(i, count - 1)];
    if (is_every_other(offsets)) {
      for (int64_t r = 0; r < rows; ++r) store(to[r], load_every_other(from[r] + offsets[0]));
      return;
    }
    const bool worth_transposing = kBlock * count > kWidth;
    for (int64_t r = 0; r < rows;) {
      // The last few rows may overlap those before them.
      const int64_t few = lesser(r, rows - kBlock);
      if (worth_transposing && r + kWidth <= rows && adjacent<kWidth>(from.offsets + r)) {
        Vector<T> block[kWidth];
        load_transposed(from[r], offsets, block);
#pragma GCC unroll 16
        for (const Vector<T>& row : block) store(to[r++], row, count);
      } else if (worth_transposing && few >= 0 && adjacent<kBlock>(from.offsets + few)) {
        Vector<T> block[kBlock];
        load_transposed(from[r = few], offsets, block);
#pragma GCC unroll 4
        for (const Vector<T>& row : block) store(to[r++], row, count);
      } else {
        To* out = to[r];
        const From* in = from[r++];
        for (int64_t c = 0; c < count; ++c) move<1>(out + c, in + offsets[c]);
      }
    }
  }
};

}  // namespace

template <class S>
void pack(OffsetRows<Compute<S>> to, OffsetRows<const S> from, int64_t rows, const int64_t* columns,
          int64_t count) {
  Packer<Compute<S>, S>::copy_block(to, from, rows, columns, count);
}

template <class S>
void unpack(OffsetRows<S> to, OffsetRows<const Compute<S>> from, int64_t rows,
            const int64_t* columns, int64_t count) {
  Packer<S, Compute<S>>::copy_block(to, from, rows, columns, count);
}

template <class S>
void widen_run(Compute<S>* to, const S* from, int64_t count) {
  Packer<Compute<S>, S>::copy_run(to, from, count);
}

template <class S>
void narrow_run(S* to, const Compute<S>* from, int64_t count) {
  Packer<S, Compute<S>>::copy_run(to, from, count);
}

SAMEBITS_INSTANTIATE_STORED(pack)
SAMEBITS_INSTANTIATE_STORED(unpack)
SAMEBITS_INSTANTIATE_STORED(widen_run)
SAMEBITS_INSTANTIATE_STORED(narrow_run)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

// Loads, stores and in-register transposes. A 16-bit element is widened to float32 as it is loaded,
// and rounded as it is stored.
#pragma once

#include "cpu/simd/vector.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

template <class S>
using VectorOf = Vector<Compute<S>>;

template <class D, class S>
SAMEBITS_INLINE hn::Vec<D> load_lanes(D tag, const S* from) {
  if constexpr (std::is_same_v<S, Float16>) {
    const hn::Rebind<hwy::float16_t, D> halves;
    return hn::PromoteTo(tag, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>(), &from->bits);
    return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  } else {
    return hn::LoadU(tag, from);
  }
}

template <class S>
SAMEBITS_INLINE VectorOf<S> load(const S* from) {
  return load_lanes(Tag<Compute<S>>(), from);
}

template <class S>
SAMEBITS_INLINE void store(S* to, std::type_identity_t<VectorOf<S>> x) {
  const Tag<Compute<S>> tag;
  if constexpr (std::is_same_v<S, Float16>) {
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    hn::StoreU(hn::DemoteTo(halves, select(is_nan(x), kNan, x).raw), halves,
               reinterpret_cast<hwy::float16_t*>(to));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    const hn::Rebind<std::uint16_t, FloatTag> halves;
    const Ints bits = to_bits(select(is_nan(x), kNan, x));
    const Ints rounded = shift_in_zeros(bits + 0x7fff + ((bits >> 16) & 1), 16);
    hn::StoreU(hn::DemoteTo(halves, rounded.raw), halves, &to->bits);
  } else {
    hn::StoreU(x.raw, tag, to);
  }
}

template <class S>
inline constexpr bool kHasMaskedAccess = !HWY_MEM_OPS_MIGHT_FAULT && std::is_floating_point_v<S>;

// Up to one vector from `count` remaining elements. Missing lanes are zero.
template <class S>
SAMEBITS_INLINE VectorOf<S> load(const S* from, int64_t count) {
  using T = Compute<S>;
  if (count >= kLanes<T>) return load(from);
  if constexpr (kHasMaskedAccess<S>) {
    return hn::MaskedLoad(first_lanes<T>(count).raw, Tag<T>(), from);
  } else {
    S lanes[kLanes<T>];
    for (int i = 0; i < kLanes<T>; ++i) lanes[i] = i < count ? from[i] : S{};
    return load(lanes);
  }
}

template <class S>
SAMEBITS_INLINE void store(S* to, std::type_identity_t<VectorOf<S>> x, int64_t count) {
  using T = Compute<S>;
  if (count >= kLanes<T>) return store(to, x);
  if constexpr (kHasMaskedAccess<S>) {
    hn::BlendedStore(x.raw, first_lanes<T>(count).raw, Tag<T>(), to);
  } else {
    S lanes[kLanes<T>];
    store(lanes, x);
    for (int i = 0; i < kLanes<T>; ++i) {
      if (i < count) to[i] = lanes[i];
    }
  }
}

// Calls a scalar function for each lane.
template <class T>
SAMEBITS_INLINE Vector<T> each_lane(T (*function)(T), Vector<T> x) {
  T lanes[kLanes<T>];
  store(lanes, x);
  for (T& lane : lanes) lane = function(lane);
  return load(lanes);
}

// to[4 * lane + i] = x[i][lane]
SAMEBITS_INLINE void store_interleaved(float* to, const Floats (&x)[4]) {
  hn::StoreInterleaved4(x[0].raw, x[1].raw, x[2].raw, x[3].raw, FloatTag(), to);
}

// from[0], from[2], ... It reads nothing beyond the last of them.
template <class S>
SAMEBITS_INLINE VectorOf<S> load_every_other(const S* from) {
  const Tag<Compute<S>> tag;
  const auto late = load(from + kLanes<Compute<S>> - 1).raw;
  return hn::ConcatEven(tag, hn::Reverse2(tag, late), load(from).raw);
}

// Fewer than a vector of them.
template <class T>
SAMEBITS_INLINE Vector<T> load_every_other(const T* from, int64_t count) {
  const int64_t span = 2 * count - 1;
  const Vector<T> late = span > kLanes<T> ? load(from + kLanes<T>, span - kLanes<T>) : T(0);
  return hn::ConcatEven(Tag<T>(), late.raw, load(from, span).raw);
}

// Shuffles are cheapest within a block of 128 bits, which has this many lanes.
template <class T>
inline constexpr int kBlockLanes = 16 / sizeof(T);

// Block i of the result comes from from + offsets[i * kBlockLanes].
template <class D, class S>
SAMEBITS_INLINE hn::Vec<D> load_blocks(D tag, const S* from, const int64_t* offsets) {
  if constexpr (hn::MaxLanes(D()) == kBlockLanes<Compute<S>>) {
    return load_lanes(tag, from + offsets[0]);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, from, offsets + hn::MaxLanes(half)),
                       load_blocks(half, from, offsets));
  }
}

// Transposes the square that each block makes in x[0] to x[kBlockLanes - 1].
SAMEBITS_INLINE void transpose_blocks(Floats* x) {
  const FloatTag tag;
  const auto ac_low = hn::InterleaveLower(tag, x[0].raw, x[2].raw);
  const auto ac_high = hn::InterleaveUpper(tag, x[0].raw, x[2].raw);
  const auto bd_low = hn::InterleaveLower(tag, x[1].raw, x[3].raw);
  const auto bd_high = hn::InterleaveUpper(tag, x[1].raw, x[3].raw);
  x[0] = hn::InterleaveLower(tag, ac_low, bd_low);
  x[1] = hn::InterleaveUpper(tag, ac_low, bd_low);
  x[2] = hn::InterleaveLower(tag, ac_high, bd_high);
  x[3] = hn::InterleaveUpper(tag, ac_high, bd_high);
}

SAMEBITS_INLINE void transpose_blocks(Doubles* x) {
  const auto low = hn::InterleaveLower(Tag<double>(), x[0].raw, x[1].raw);
  x[1] = hn::InterleaveUpper(Tag<double>(), x[0].raw, x[1].raw);
  x[0] = low;
}

// out[i][lane] = from[offsets[lane] + i], for i below kCount, which is a multiple of kBlockLanes.
// It finishes with one block's worth of the source's rows before it starts on the next, since all
// of them may compete for one set of the cache.
template <class S, std::size_t kCount>
SAMEBITS_INLINE void load_transposed(const S* from, const int64_t* offsets,
                                     VectorOf<S> (&out)[kCount]) {
  constexpr int kBlock = kBlockLanes<Compute<S>>;
#pragma GCC unroll 4
  for (int row = 0; row < kBlock; ++row) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kCount; i += kBlock) {
      out[i + row] = load_blocks(Tag<Compute<S>>(), from + i, offsets + row);
    }
  }
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kCount; i += kBlock) transpose_blocks(out + i);
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

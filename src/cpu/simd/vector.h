// Vectors of floats and integers with the vocabulary of spec/scalar.h.
// The only file that sees Highway. The build compiles this directory once for each instruction
// set, naming its namespace in SAMEBITS_SIMD and its Highway target in HWY_BASELINE_TARGETS.
#pragma once

#include <hwy/highway.h>

#include "spec/scalar.h"

// Only code between these may use the instruction set, so shared inline functions never do.
#define SAMEBITS_SIMD_BEGIN HWY_BEFORE_NAMESPACE();
#define SAMEBITS_SIMD_END HWY_AFTER_NAMESPACE();

static_assert(HWY_NATIVE_FMA, "MulAdd would round twice on this target");

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<int32_t>;
using WordTag = hn::ScalableTag<uint32_t>;

inline constexpr int64_t kLanes = HWY_MAX_BYTES / sizeof(float);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

// NOLINTBEGIN(google-explicit-constructor): formulas mix vectors and constants
struct Floats {
  hn::Vec<FloatTag> raw;

  Floats() = default;
  SAMEBITS_INLINE Floats(hn::Vec<FloatTag> vector) : raw(vector) {}
  SAMEBITS_INLINE Floats(float value) : raw(hn::Set(FloatTag(), value)) {}
};

struct Ints {
  hn::Vec<IntTag> raw;

  Ints() = default;
  SAMEBITS_INLINE Ints(hn::Vec<IntTag> vector) : raw(vector) {}
  SAMEBITS_INLINE Ints(int32_t value) : raw(hn::Set(IntTag(), value)) {}
};
// NOLINTEND(google-explicit-constructor)

struct Mask {
  hn::Mask<FloatTag> raw;
};

SAMEBITS_INLINE Floats load(const float* from) { return hn::LoadU(FloatTag(), from); }
SAMEBITS_INLINE void store(float* to, Floats x) { hn::StoreU(x.raw, FloatTag(), to); }
SAMEBITS_INLINE Mask first_lanes(int64_t count) { return {hn::FirstN(FloatTag(), count)}; }

// Up to one vector from `count` remaining elements. Missing lanes are zero.
SAMEBITS_INLINE Floats load(const float* from, int64_t count) {
  if (count >= kLanes) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : 0;
  return load(lanes);
#else
  return hn::MaskedLoad(first_lanes(count).raw, FloatTag(), from);
#endif
}

SAMEBITS_INLINE void store(float* to, Floats x, int64_t count) {
  if (count >= kLanes) return store(to, x);
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  store(lanes, x);
  for (int i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#else
  hn::BlendedStore(x.raw, first_lanes(count).raw, FloatTag(), to);
#endif
}

SAMEBITS_INLINE Floats operator+(Floats a, Floats b) { return hn::Add(a.raw, b.raw); }
SAMEBITS_INLINE Floats operator-(Floats a, Floats b) { return hn::Sub(a.raw, b.raw); }
SAMEBITS_INLINE Floats operator*(Floats a, Floats b) { return hn::Mul(a.raw, b.raw); }
SAMEBITS_INLINE Floats operator/(Floats a, Floats b) { return hn::Div(a.raw, b.raw); }
SAMEBITS_INLINE Floats operator-(Floats x) { return hn::Neg(x.raw); }
SAMEBITS_INLINE Floats fma(Floats a, Floats b, Floats c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
SAMEBITS_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x.raw); }
SAMEBITS_INLINE Floats abs(Floats x) { return hn::Abs(x.raw); }
SAMEBITS_INLINE Floats floor(Floats x) { return hn::Floor(x.raw); }
SAMEBITS_INLINE Floats ceil(Floats x) { return hn::Ceil(x.raw); }
SAMEBITS_INLINE Floats trunc(Floats x) { return hn::Trunc(x.raw); }
SAMEBITS_INLINE Floats nearbyint(Floats x) { return hn::Round(x.raw); }
SAMEBITS_INLINE Floats copysign(Floats x, Floats from) { return hn::CopySign(x.raw, from.raw); }

#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX3
// One instruction for the formula in spec/functions.inc. Both round once.
SAMEBITS_INLINE Floats times_power_of_two(Floats x, Floats exponent) {
  return hn::Vec<FloatTag>{_mm512_scalef_ps(x.raw.raw, exponent.raw.raw)};
}
#endif

SAMEBITS_INLINE Mask operator!(Mask a) { return {hn::Not(a.raw)}; }
SAMEBITS_INLINE Mask operator&&(Mask a, Mask b) { return {hn::And(a.raw, b.raw)}; }
SAMEBITS_INLINE Mask operator||(Mask a, Mask b) { return {hn::Or(a.raw, b.raw)}; }
SAMEBITS_INLINE Mask operator==(Floats a, Floats b) { return {hn::Eq(a.raw, b.raw)}; }
// Highway's own Ne is false for NaN on some targets.
SAMEBITS_INLINE Mask operator!=(Floats a, Floats b) { return !(a == b); }
SAMEBITS_INLINE Mask operator<(Floats a, Floats b) { return {hn::Lt(a.raw, b.raw)}; }
SAMEBITS_INLINE Mask operator<=(Floats a, Floats b) { return {hn::Le(a.raw, b.raw)}; }
SAMEBITS_INLINE Mask operator>(Floats a, Floats b) { return b < a; }
SAMEBITS_INLINE Mask operator>=(Floats a, Floats b) { return b <= a; }
SAMEBITS_INLINE Mask is_nan(Floats x) { return {hn::IsNaN(x.raw)}; }
SAMEBITS_INLINE Floats select(Mask condition, Floats yes, Floats no) {
  return hn::IfThenElse(condition.raw, yes.raw, no.raw);
}

SAMEBITS_INLINE Ints operator+(Ints a, Ints b) { return hn::Add(a.raw, b.raw); }
SAMEBITS_INLINE Ints operator-(Ints a, Ints b) { return hn::Sub(a.raw, b.raw); }
SAMEBITS_INLINE Ints operator*(Ints a, Ints b) { return hn::Mul(a.raw, b.raw); }
SAMEBITS_INLINE Ints operator|(Ints a, Ints b) { return hn::Or(a.raw, b.raw); }
SAMEBITS_INLINE Ints operator&(Ints a, Ints b) { return hn::And(a.raw, b.raw); }
SAMEBITS_INLINE Ints operator^(Ints a, Ints b) { return hn::Xor(a.raw, b.raw); }
SAMEBITS_INLINE Ints operator<<(Ints x, int bits) { return hn::ShiftLeftSame(x.raw, bits); }
SAMEBITS_INLINE Ints operator>>(Ints x, int bits) { return hn::ShiftRightSame(x.raw, bits); }
SAMEBITS_INLINE Ints lane_numbers() { return hn::Iota(IntTag(), 0); }
SAMEBITS_INLINE Ints to_bits(Floats x) { return hn::BitCast(IntTag(), x.raw); }
SAMEBITS_INLINE Floats from_bits(Ints x) { return hn::BitCast(FloatTag(), x.raw); }
SAMEBITS_INLINE Floats to_float(Ints x) { return hn::ConvertTo(FloatTag(), x.raw); }
SAMEBITS_INLINE Ints to_int(Floats x) { return hn::ConvertTo(IntTag(), x.raw); }

SAMEBITS_INLINE Ints shift_in_zeros(Ints x, int bits) {
  return hn::BitCast(IntTag(), hn::ShiftRightSame(hn::BitCast(WordTag(), x.raw), bits));
}

// The sum of unsigned products, modulo 2^64.
class ProductSum {
 public:
  SAMEBITS_INLINE ProductSum() : sums_(hn::Zero(Tag())) {}

  SAMEBITS_INLINE void add(Ints x, Ints y) {
    const auto a = hn::BitCast(WordTag(), x.raw);
    const auto b = hn::BitCast(WordTag(), y.raw);
    const auto odd = hn::MulEven(hn::Shuffle2301(a), hn::Shuffle2301(b));
    sums_ = hn::Add(sums_, hn::Add(hn::MulEven(a, b), odd));
  }

  // Highway's SumOfLanes adds as signed numbers on AVX-512, which may overflow.
  SAMEBITS_INLINE uint64_t total() const {
    uint64_t lanes[kLanes / 2];
    hn::StoreU(sums_, Tag(), lanes);
    uint64_t sum = 0;
    for (const uint64_t lane : lanes) sum += lane;
    return sum;
  }

 private:
  using Tag = hn::Repartition<uint64_t, WordTag>;
  hn::Vec<Tag> sums_;
};

// The two halves of the unsigned 64-bit products.
SAMEBITS_INLINE void multiply_wide(Ints x, Ints y, Ints& high, Ints& low) {
  const hn::Repartition<uint64_t, WordTag> pairs;
  const auto even = hn::MulEven(hn::BitCast(WordTag(), x.raw), hn::BitCast(WordTag(), y.raw));
  const auto odd =
      hn::MulEven(hn::BitCast(WordTag(), hn::ShiftRight<32>(hn::BitCast(pairs, x.raw))),
                  hn::BitCast(WordTag(), hn::ShiftRight<32>(hn::BitCast(pairs, y.raw))));
  high = hn::OddEven(hn::BitCast(IntTag(), odd), hn::BitCast(IntTag(), hn::ShiftRight<32>(even)));
  low = hn::OddEven(hn::BitCast(IntTag(), hn::ShiftLeft<32>(odd)), hn::BitCast(IntTag(), even));
}

// to[4 * lane + i] = x[i][lane]
SAMEBITS_INLINE void store_interleaved(float* to, const Floats (&x)[4]) {
  hn::StoreInterleaved4(x[0].raw, x[1].raw, x[2].raw, x[3].raw, FloatTag(), to);
}

// from[0], from[2], ... It reads nothing beyond the last of them.
SAMEBITS_INLINE Floats load_every_other(const float* from) {
  const FloatTag tag;
  const auto late = load(from + kLanes - 1).raw;
  return hn::ConcatEven(tag, hn::Shuffle2301(late), load(from).raw);
}

// Four floats from each of from + offsets[0], from + offsets[4], ...
template <class Tag>
SAMEBITS_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* from, const int64_t* offsets) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from + offsets[0]);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from, offsets + hn::MaxLanes(half)),
                       load_quads(half, from, offsets));
  }
}

// Transposes each four by four floats of x[0] to x[3].
SAMEBITS_INLINE void transpose_quads(Floats* x) {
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

// out[i][lane] = from[offsets[lane] + i]
SAMEBITS_INLINE void load_transposed(const float* from, const int64_t* offsets, Floats (&out)[4]) {
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) out[i] = load_quads(FloatTag(), from, offsets + i);
  transpose_quads(out);
}

// The same for a whole square. It finishes with four of the source's rows before it starts on the
// next, since all of them may compete for one set of the cache.
SAMEBITS_INLINE void load_square(const float* from, const int64_t* offsets, Floats (&out)[kLanes]) {
#pragma GCC unroll 4
  for (int row = 0; row < 4; ++row) {
#pragma GCC unroll 4
    for (int i = 0; i < kLanes; i += 4) {
      out[i + row] = load_quads(FloatTag(), from + i, offsets + row);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 4) transpose_quads(out + i);
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

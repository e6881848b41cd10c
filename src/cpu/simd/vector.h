// Vectors of floats, doubles and integers, with the vocabulary of spec/scalar.h.
//
// Only this file, memory.h and words.h see Highway. The build compiles this folder once for each
// instruction set, naming its namespace in SAMEBITS_SIMD and its Highway target in
// HWY_BASELINE_TARGETS.
#pragma once

#include <hwy/highway.h>

#include "spec/element_type.h"

// Only code between these may use the instruction set, so shared inline functions never do.
#define SAMEBITS_SIMD_BEGIN HWY_BEFORE_NAMESPACE();
#define SAMEBITS_SIMD_END HWY_AFTER_NAMESPACE();

static_assert(HWY_NATIVE_FMA, "MulAdd would round twice on this target");

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

namespace hn = hwy::HWY_NAMESPACE;
template <class T>
using Tag = hn::ScalableTag<T>;
using FloatTag = Tag<float>;
using IntTag = hn::ScalableTag<int32_t>;
using WordTag = hn::ScalableTag<uint32_t>;

template <class T>
inline constexpr int64_t kLanes = HWY_MAX_BYTES / sizeof(T);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

// NOLINTBEGIN(google-explicit-constructor): formulas mix vectors and constants
template <class T>
struct Vector {
  hn::Vec<Tag<T>> raw;

  Vector() = default;
  SAMEBITS_INLINE Vector(hn::Vec<Tag<T>> vector) : raw(vector) {}
  SAMEBITS_INLINE Vector(T value) : raw(hn::Set(Tag<T>(), value)) {}
};

struct Ints {
  hn::Vec<IntTag> raw;

  Ints() = default;
  SAMEBITS_INLINE Ints(hn::Vec<IntTag> vector) : raw(vector) {}
  SAMEBITS_INLINE Ints(int32_t value) : raw(hn::Set(IntTag(), value)) {}
};
// NOLINTEND(google-explicit-constructor)

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Float64 = Doubles;

template <class T>
struct Mask {
  hn::Mask<Tag<T>> raw;
};

#define V Floats
#define M Mask<float>
#include "cpu/simd/arithmetic.inc"
#define V Doubles
#define M Mask<double>
#include "cpu/simd/arithmetic.inc"

template <class T>
SAMEBITS_INLINE Mask<T> first_lanes(int64_t count) {
  return {hn::FirstN(Tag<T>(), count)};
}

// For lanes without a NaN. Which of two zeros it gives varies by target.
template <class T>
SAMEBITS_INLINE T largest_lane(Vector<T> x) {
  return hn::GetLane(hn::MaxOfLanes(Tag<T>(), x.raw));
}

#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX3
// One instruction for the formula in spec/functions.inc. Both round once.
SAMEBITS_INLINE Floats times_power_of_two(Floats x, Floats exponent) {
  return hn::Vec<FloatTag>{_mm512_scalef_ps(x.raw.raw, exponent.raw.raw)};
}
#endif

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

// The lanes must not be negative.
SAMEBITS_INLINE uint64_t sum_of_lanes(Ints x) {
  int32_t lanes[kLanes<int32_t>];
  hn::StoreU(x.raw, IntTag(), lanes);
  uint64_t sum = 0;
  for (const int32_t lane : lanes) sum += static_cast<uint32_t>(lane);
  return sum;
}

// The sum of unsigned products, modulo 2^64.
class ProductSum {
 public:
  SAMEBITS_INLINE ProductSum() : sums_(hn::Zero(Tag<uint64_t>())) {}

  SAMEBITS_INLINE void add(Ints x, Ints y) {
    const auto a = hn::BitCast(WordTag(), x.raw);
    const auto b = hn::BitCast(WordTag(), y.raw);
    const auto odd = hn::MulEven(hn::Shuffle2301(a), hn::Shuffle2301(b));
    sums_ = hn::Add(sums_, hn::Add(hn::MulEven(a, b), odd));
  }

  // Highway's SumOfLanes adds as signed numbers on AVX-512, which may overflow.
  SAMEBITS_INLINE uint64_t total() const {
    uint64_t lanes[kLanes<uint64_t>];
    hn::StoreU(sums_, Tag<uint64_t>(), lanes);
    uint64_t sum = 0;
    for (const uint64_t lane : lanes) sum += lane;
    return sum;
  }

 private:
  hn::Vec<Tag<uint64_t>> sums_;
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

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

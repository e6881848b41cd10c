// Vectors of unsigned 64-bit integers, with one lane for each double, and floats in those lanes.
#pragma once

#include "cpu/simd/memory.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

// NOLINTBEGIN(google-explicit-constructor): formulas mix vectors and constants
struct Words {
  hn::Vec<Tag<uint64_t>> raw;

  Words() = default;
  SAMEBITS_INLINE Words(hn::Vec<Tag<uint64_t>> vector) : raw(vector) {}
  SAMEBITS_INLINE Words(uint64_t value) : raw(hn::Set(Tag<uint64_t>(), value)) {}
};
// NOLINTEND(google-explicit-constructor)

SAMEBITS_INLINE Words operator+(Words a, Words b) { return hn::Add(a.raw, b.raw); }
SAMEBITS_INLINE Words operator-(Words a, Words b) { return hn::Sub(a.raw, b.raw); }
SAMEBITS_INLINE Words operator&(Words a, Words b) { return hn::And(a.raw, b.raw); }
SAMEBITS_INLINE Words operator|(Words a, Words b) { return hn::Or(a.raw, b.raw); }
SAMEBITS_INLINE Words operator^(Words a, Words b) { return hn::Xor(a.raw, b.raw); }
SAMEBITS_INLINE Words operator~(Words x) { return hn::Not(x.raw); }
SAMEBITS_INLINE Words operator<<(Words x, int bits) { return hn::ShiftLeftSame(x.raw, bits); }
SAMEBITS_INLINE Words operator>>(Words x, int bits) { return hn::ShiftRightSame(x.raw, bits); }
// Each count must be below 64.
SAMEBITS_INLINE Words shift_left(Words x, Words bits) { return hn::Shl(x.raw, bits.raw); }
SAMEBITS_INLINE Words shift_right(Words x, Words bits) { return hn::Shr(x.raw, bits.raw); }

SAMEBITS_INLINE Words count_from(uint64_t first) {
  return Words(hn::Iota(Tag<uint64_t>(), 0)) + first;
}

SAMEBITS_INLINE Mask<double> has_bit(Words x, uint64_t bit) {
  return {hn::RebindMask(Tag<double>(), hn::TestBit(x.raw, Words(bit).raw))};
}

SAMEBITS_INLINE Words to_bits(Doubles x) { return hn::BitCast(Tag<uint64_t>(), x.raw); }
SAMEBITS_INLINE Doubles from_bits(Words x) { return hn::BitCast(Tag<double>(), x.raw); }

// `x` must be below 2^52.
SAMEBITS_INLINE Doubles to_double(Words x) {
  return from_bits(x | to_bits(Doubles(0x1p52))) - 0x1p52;
}

// An arithmetic shift by 12 bits or more, as a double.
SAMEBITS_INLINE Doubles signed_top(Words x, int bits) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  return to_double((x + kSign) >> bits) - static_cast<double>(kSign >> bits);
}

// The whole product of the low halves.
SAMEBITS_INLINE Words multiply_halves(Words a, Words b) {
  return hn::MulEven(hn::BitCast(WordTag(), a.raw), hn::BitCast(WordTag(), b.raw));
}

SAMEBITS_INLINE void multiply_wide(Words a, Words b, Words& high, Words& low) {
  constexpr uint64_t kHalf = 0xffffffff;
  const Words lowest = multiply_halves(a, b);
  const Words first = multiply_halves(a >> 32, b) + (lowest >> 32);
  const Words second = multiply_halves(a, b >> 32) + (first & kHalf);
  high = multiply_halves(a >> 32, b >> 32) + (first >> 32) + (second >> 32);
  low = (second << 32) | (lowest & kHalf);
}

using HalfFloatTag = hn::Rebind<float, Tag<double>>;

SAMEBITS_INLINE Doubles load_doubles(const double* from) { return load(from); }
SAMEBITS_INLINE Doubles load_doubles(const float* from) {
  return hn::PromoteTo(Tag<double>(), hn::LoadU(HalfFloatTag(), from));
}

SAMEBITS_INLINE void store_doubles(double* to, Doubles x) { store(to, x); }
SAMEBITS_INLINE void store_doubles(float* to, Doubles x) {
  hn::StoreU(hn::DemoteTo(HalfFloatTag(), x.raw), HalfFloatTag(), to);
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

// The digest that recordings take of every tensor, fast enough to run beside each op. It is a sum
// over elements, so any layout can be read in the order of its memory. One changed element always
// changes it.
#pragma once

#include "spec/layout.h"

namespace samebits {

struct DigestArgs {
  const void* data;
  Layout layout;
  int bytes;               // of each element: 1, 2, 4 or 8
  uint64_t infinity_bits;  // zero for integers
  uint64_t* out;           // in host memory
};

namespace spec {

inline constexpr uint32_t kDigestStep = 0x9e3779b1;
inline constexpr uint32_t kDigestMixer = 0x85ebca6b;

// Word number `i` has the phase (i + 1) * kDigestStep. An 8-byte element is two words, low first.
SAMEBITS_INLINE uint64_t digest_word(uint32_t word, uint32_t phase) {
  const uint32_t mixed = (phase ^ phase >> 15) * kDigestMixer;
  return uint64_t{word} * ((mixed ^ mixed >> 13) | 1);
}

// Every NaN becomes all ones but the sign.
template <class Bits>
SAMEBITS_INLINE Bits canonical_bits(Bits bits, uint64_t infinity_bits) {
  constexpr Bits kMagnitude = static_cast<Bits>(-1) >> 1;
  return infinity_bits != 0 && (bits & kMagnitude) > static_cast<Bits>(infinity_bits) ? kMagnitude
                                                                                      : bits;
}

template <class Bits>
SAMEBITS_INLINE uint64_t digest_element(const DigestArgs& args, int64_t i) {
  constexpr uint32_t kWords = sizeof(Bits) == 8 ? 2 : 1;
  Bits bits;
  std::memcpy(&bits, static_cast<const Bits*>(args.data) + args.layout.offset(i), sizeof(bits));
  const uint64_t value = canonical_bits(bits, args.infinity_bits);
  const uint32_t phase = (static_cast<uint32_t>(i) * kWords + 1) * kDigestStep;
  return digest_word(static_cast<uint32_t>(value), phase) +
         digest_word(static_cast<uint32_t>(value >> 32), phase + kDigestStep);
}

}  // namespace spec
}  // namespace samebits

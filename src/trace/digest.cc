#include "trace/digest.h"

#include <cinttypes>
#include <cstdio>

namespace samebits::trace {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// SplitMix64's finaliser, a bijection.
uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

template <class Bits>
uint64_t digest_as(const Elements& elements) {
  constexpr uint64_t kMagnitude = static_cast<Bits>(-1) >> 1;
  const uint64_t largest_number = elements.infinity_bits == 0 ? kMagnitude : elements.infinity_bits;
  uint64_t sum = 0;
  for (int64_t i = 0; i < elements.count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const char*>(elements.data) + i * sizeof(Bits), sizeof(Bits));
    const uint64_t value = (bits & kMagnitude) > largest_number ? kMagnitude : bits;
    sum += mix(mix((i + 1) * kGoldenRatio) ^ value);
  }
  return sum;
}

}  // namespace

uint64_t digest_elements(const Elements& elements) {
  switch (elements.bytes) {
    case 1: return digest_as<std::uint8_t>(elements);
    case 2: return digest_as<std::uint16_t>(elements);
    case 4: return digest_as<uint32_t>(elements);
    default: return digest_as<uint64_t>(elements);
  }
}

uint64_t combine(uint64_t digest, uint64_t next) { return mix(mix(digest + kGoldenRatio) ^ next); }

std::string to_hex(uint64_t digest) {
  char text[17];
  std::snprintf(text, sizeof(text), "%016" PRIx64, digest);
  return text;
}

}  // namespace samebits::trace

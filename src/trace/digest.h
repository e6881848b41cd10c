// Digests of tensors. They detect accidents, and are not cryptographic.
#pragma once

#include <string>
#include <string_view>

#include "spec/scalar.h"

namespace samebits::trace {

inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// SplitMix64's finaliser, a bijection.
inline uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// Contiguous elements in host memory.
struct Elements {
  const void* data;
  int64_t count;
  int bytes;               // of each: 1, 2, 4 or 8
  uint64_t infinity_bits;  // zero for integers
};

// The sum of one hash for each (position, value), so that parts can be added in any order.
// Every NaN has the same value.
uint64_t digest_elements(const Elements& elements);

// Folds `next` into a digest of a sequence.
inline uint64_t combine(uint64_t digest, uint64_t next) {
  return mix(mix(digest + kGoldenRatio) ^ next);
}

uint64_t digest_bytes(std::string_view bytes);

std::string to_hex(uint64_t digest);

}  // namespace samebits::trace

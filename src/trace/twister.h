// Seeds a Mersenne Twister from 64 bits, many times faster than its own routines do.
#pragma once

#include "trace/digest.h"

namespace samebits::trace {

inline constexpr std::size_t kTwisterWords = 624;

inline void fill_twister(void* words, uint64_t key) {
  for (std::size_t i = 0; i < kTwisterWords; i += 2) {
    const uint64_t pair = combine(key, i);
    std::memcpy(static_cast<char*>(words) + i * sizeof(uint32_t), &pair, sizeof(pair));
  }
}

}  // namespace samebits::trace

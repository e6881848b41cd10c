// Digests of tensors. They detect accidents, and are not cryptographic.
#pragma once

#include <string>

#include "spec/scalar.h"

namespace samebits::trace {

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
uint64_t combine(uint64_t digest, uint64_t next);

std::string to_hex(uint64_t digest);

}  // namespace samebits::trace

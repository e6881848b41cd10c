// A bad index or value fails on the device, as it does in PyTorch, so that the host never waits for
// a check.
#pragma once

#include "cuda/launch.h"

// These assertions belong in release builds too.
#pragma push_macro("NDEBUG")
#undef NDEBUG
#include <cassert>

namespace samebits::cuda {

SAMEBITS_DEVICE void assert_index(int64_t index, int64_t low, int64_t end) {
  assert(index >= low && index < end && "index out of bounds");
}

SAMEBITS_DEVICE void assert_probability(float value) {
  assert(value >= 0 && value <= 1 && "all elements of input and target should be between 0 and 1");
}

SAMEBITS_DEVICE void assert_in_window(bool inside) {
  assert(inside && "a maximum's index lies outside its window");
}

}  // namespace samebits::cuda

#pragma pop_macro("NDEBUG")
#include <cassert>

// A little of every tuned kernel, whose digest is known. It guards against a compiler, a driver or
// a GPU that rounds differently.
#pragma once

#include "spec/device.h"

namespace samebits::composite {

// Numerics version 1, on every device.
inline constexpr uint64_t kSelfTestDigest = 0x92dc7ce50eefb4eb;

uint64_t run_self_test(const Device& device);

}  // namespace samebits::composite

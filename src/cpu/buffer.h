// Temporary host memory.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "spec/scalar.h"

namespace samebits::cpu {

inline constexpr std::align_val_t kCacheLine{64};

struct AlignedDelete {
  void operator()(void* memory) const { ::operator delete(memory, kCacheLine); }
};

template <class T>
using Buffer = std::unique_ptr<T[], AlignedDelete>;

// Uninitialised, and aligned to a cache line.
template <class T>
Buffer<T> allocate(int64_t count) {
  return Buffer<T>(static_cast<T*>(::operator new(count * sizeof(T), kCacheLine)));
}

}  // namespace samebits::cpu

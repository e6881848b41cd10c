// What the guards do on the current thread.
#pragma once

#include <cstdint>
#include <utility>

#include "samebits/samebits.h"

namespace samebits::bridge {

enum class ThreadMode : std::uint8_t {
  normal,
  disabled,    // PyTorch's kernels run, and computing lowers the verdict
  unobserved,  // PyTorch's kernels run, for our own bookkeeping
};

SAMEBITS_API inline ThreadMode& thread_mode() {
  thread_local ThreadMode mode = ThreadMode::normal;
  return mode;
}

class Unobserved {
 public:
  Unobserved() = default;
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() { thread_mode() = outer_; }

 private:
  ThreadMode outer_ = std::exchange(thread_mode(), ThreadMode::unobserved);
};

}  // namespace samebits::bridge

// What the guards do on the current thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "samebits/samebits.h"

namespace samebits::bridge {

// Of the threads that run reductions between ranks.
inline constexpr const char* kBackgroundThreadName = "samebits_reduce";

// While a recording compares ops one by one, no op may skip a step because of its values.
inline std::atomic<bool> ops_are_watched = false;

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

// Any library in the process may have changed a thread's floating-point mode.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#error "samebits supports x86-64 and AArch64"
#endif

namespace samebits::cpu {

#if defined(__x86_64__)
inline constexpr std::uint64_t kFlushToZeroBits = 0x8040;
inline constexpr std::uint64_t kRoundingBits = 0x6000;
inline std::uint64_t float_mode() { return _mm_getcsr(); }
inline void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
inline constexpr std::uint64_t kFlushToZeroBits = 1 << 24;
inline constexpr std::uint64_t kRoundingBits = 3 << 22;
inline std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" ::"r"(mode)); }
#endif

// Keeps subnormals and rounds to nearest on this thread, then restores the caller's mode.
class IeeeScope {
 public:
  IeeeScope() {
    if (differs()) set_float_mode(callers_ & ~(kFlushToZeroBits | kRoundingBits));
    asm volatile("" ::: "memory");
  }
  IeeeScope(const IeeeScope&) = delete;
  IeeeScope& operator=(const IeeeScope&) = delete;
  ~IeeeScope() {
    asm volatile("" ::: "memory");
    if (differs()) set_float_mode(callers_);
  }

 private:
  bool differs() const { return (callers_ & (kFlushToZeroBits | kRoundingBits)) != 0; }

  std::uint64_t callers_ = float_mode();
};

}  // namespace samebits::cpu

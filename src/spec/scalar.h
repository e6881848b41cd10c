// The IEEE 754 operations that every result is built from, for host and device.
// cpu/simd/vector.h gives vectors the same vocabulary, so that the .inc files serve both.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define SAMEBITS_HOST_DEVICE __host__ __device__
#else
#define SAMEBITS_HOST_DEVICE
#endif
#ifdef __SANITIZE_ADDRESS__  // each inlined copy would be instrumented, which takes minutes
#define SAMEBITS_INLINE SAMEBITS_HOST_DEVICE inline
#else
#define SAMEBITS_INLINE SAMEBITS_HOST_DEVICE inline __attribute__((always_inline))
#endif
// For long functions with many callers, which would otherwise take long to compile. On x86-64 the
// loader picks a copy in which `fma` is one instruction and not a call.
#if defined(__x86_64__) && !defined(__CUDACC__) && !defined(__clang__)
#define SAMEBITS_OUTLINED inline __attribute__((noinline, target_clones("fma", "default")))
#else
#define SAMEBITS_OUTLINED SAMEBITS_HOST_DEVICE inline __attribute__((noinline))
#endif

namespace samebits {

using std::int32_t;
using std::int64_t;
using std::uint32_t;
using std::uint64_t;

inline constexpr float kInfinity = INFINITY;
inline constexpr double kInfinity64 = HUGE_VAL;
inline constexpr float kNan = NAN;

template <class To, class From>
SAMEBITS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

SAMEBITS_INLINE int64_t ceil_div(int64_t n, int64_t step) { return (n + step - 1) / step; }
SAMEBITS_INLINE int64_t round_up(int64_t n, int64_t step) { return ceil_div(n, step) * step; }
SAMEBITS_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

namespace spec {

// What the .inc files compute float64 in.
using Float64 = double;

// IEEE 754 defines each of these exactly, so the platform's version is safe to use.
using std::abs;
using std::ceil;
using std::copysign;
using std::floor;
using std::fma;
using std::nearbyint;
using std::sqrt;
using std::trunc;

template <class T>
SAMEBITS_INLINE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

SAMEBITS_INLINE bool is_nan(double x) { return std::isnan(x); }
SAMEBITS_INLINE bool is_nan(float x) { return std::isnan(x); }
SAMEBITS_INLINE int32_t to_bits(float x) { return bit_cast<int32_t>(x); }
SAMEBITS_INLINE float from_bits(int32_t bits) { return bit_cast<float>(bits); }
SAMEBITS_INLINE float to_float(int32_t n) { return static_cast<float>(n); }
// `x` must be a whole number in range.
SAMEBITS_INLINE int32_t to_int(float x) { return static_cast<int32_t>(x); }

}  // namespace spec
}  // namespace samebits

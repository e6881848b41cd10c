// The inner loops of cpu/conversions.h: adjacent elements of any type, to and from a compute type.
// Those that memory.h cannot load or store are plain loops, which the compiler vectorises.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

constexpr int64_t kFloatsAtOnce = 256;

template <class S>
constexpr bool kIs16Bit = std::is_same_v<S, Float16> || std::is_same_v<S, BFloat16>;

template <class T, class S>
void widen_elements(T* __restrict to, const S* __restrict from, int64_t count) {
  if constexpr (kIs16Bit<S> && std::is_same_v<T, float>) {
    widen_run(to, from, count);
  } else if constexpr (kIs16Bit<S>) {
    float floats[kFloatsAtOnce];
    for (int64_t i = 0; i < count; i += kFloatsAtOnce) {
      widen_run(floats, from + i, lesser(kFloatsAtOnce, count - i));
      widen_elements(to + i, floats, lesser(kFloatsAtOnce, count - i));
    }
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = spec::widen<T>(from[i]);
  }
}

template <class T>
bool fit_in_int32(const T* values, int64_t count) {
  Vector<T> outliers = T(0);
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    outliers = select(abs(load(values + i, count - i)) < T(0x1p31), outliers, T(1));
  }
  return !any(outliers > T(0));
}

template <class S, class T>
void narrow_elements(S* __restrict to, const T* __restrict from, int64_t count) {
  if constexpr (kIs16Bit<S> && std::is_same_v<T, float>) {
    narrow_run(to, from, count);
  } else if constexpr (kIs16Bit<S>) {
    float floats[kFloatsAtOnce];
    for (int64_t i = 0; i < count; i += kFloatsAtOnce) {
      narrow_elements(floats, from + i, lesser(kFloatsAtOnce, count - i));
      narrow_run(to + i, floats, lesser(kFloatsAtOnce, count - i));
    }
  } else {
    if constexpr (std::is_integral_v<S>) {
      // Saturation would keep the loop from being vectorised.
      if (fit_in_int32(from, count)) {
        for (int64_t i = 0; i < count; ++i) to[i] = static_cast<S>(static_cast<int32_t>(from[i]));
        return;
      }
    }
    for (int64_t i = 0; i < count; ++i) to[i] = spec::narrow<S>(from[i]);
  }
}

}  // namespace

template <class T>
void widen_any(T* to, const void* from, Type type, int64_t count) {
  switch (type) {
#define X(name, Stored) \
  case Type::name: return widen_elements(to, static_cast<const Stored*>(from), count);
    SAMEBITS_ELEMENT_TYPES(X)
#undef X
  }
}

template <class T>
void narrow_any(void* to, Type type, const T* from, int64_t count) {
  switch (type) {
#define X(name, Stored) \
  case Type::name: return narrow_elements(static_cast<std::add_pointer_t<Stored>>(to), from, count);
    SAMEBITS_ELEMENT_TYPES(X)
#undef X
  }
}

SAMEBITS_INSTANTIATE(widen_any)
SAMEBITS_INSTANTIATE(narrow_any)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

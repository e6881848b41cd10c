// The types that tensors store, and the conversions between them and the types we compute in.
#pragma once

#include <type_traits>

#include "spec/scalar.h"

namespace samebits {

struct Bool {
  std::uint8_t byte;
};
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

#define SAMEBITS_ELEMENT_TYPES(X) \
  X(boolean, Bool)                \
  X(uint8, std::uint8_t)          \
  X(int8, std::int8_t)            \
  X(int16, std::int16_t)          \
  X(int32, std::int32_t)          \
  X(int64, std::int64_t)          \
  X(float16, Float16)             \
  X(bfloat16, BFloat16)           \
  X(float32, float)               \
  X(float64, double)

enum class Type : std::uint8_t {
#define X(name, Stored) name,
  SAMEBITS_ELEMENT_TYPES(X)
#undef X
};

// The type that arithmetic on a floating-point element type is done in. Templates call it T, and
// call the element type S where the two may differ.
template <class S>
using Compute = std::conditional_t<std::is_same_v<std::remove_const_t<S>, double>, double, float>;

// The signed integer as wide as T.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Instantiates a function template for both types that arithmetic is done in.
#define SAMEBITS_INSTANTIATE(function)                \
  template decltype(function<float>) function<float>; \
  template decltype(function<double>) function<double>;

// The same for all four floating-point element types.
#define SAMEBITS_INSTANTIATE_STORED(function)             \
  SAMEBITS_INSTANTIATE(function)                          \
  template decltype(function<Float16>) function<Float16>; \
  template decltype(function<BFloat16>) function<BFloat16>;

template <class Stored>
constexpr Type type_of() {
#define X(name, Candidate) \
  if (std::is_same_v<std::remove_const_t<Stored>, Candidate>) return Type::name;
  SAMEBITS_ELEMENT_TYPES(X)
#undef X
  __builtin_unreachable();
}

// Calls `visitor` with a value of the C++ type that stores `type`.
template <class Visitor>
auto visit_type(Type type, Visitor visitor) {
  switch (type) {
#define X(name, Stored) \
  case Type::name: return visitor(std::type_identity_t<Stored>{});
    SAMEBITS_ELEMENT_TYPES(X)
#undef X
  }
  __builtin_unreachable();
}

inline int bytes_of(Type type) {
  return visit_type(type, [](auto stored) { return static_cast<int>(sizeof(stored)); });
}

// Zero for an integer type.
inline uint64_t infinity_bits(Type type) {
  switch (type) {
    case Type::float16: return 0x7c00;
    case Type::bfloat16: return 0x7f80;
    case Type::float32: return 0x7f800000;
    case Type::float64: return 0x7ff0000000000000;
    default: return 0;
  }
}

namespace spec {

SAMEBITS_INLINE float from_float16(Float16 x) {
  const uint32_t magnitude = (x.bits & 0x7fffU) << 13;
  const float value = magnitude >= (0x7c00U << 13) ? bit_cast<float>(magnitude | 0x7f800000U)
                                                   : bit_cast<float>(magnitude) * 0x1p112F;
  return (x.bits & 0x8000U) != 0 ? -value : value;
}

SAMEBITS_INLINE Float16 to_float16(float x) {
  if (is_nan(x)) return {0x7e00};
  const auto bits = bit_cast<uint32_t>(abs(x));
  uint32_t magnitude = 0x7c00;
  if (abs(x) < 0x1p-14F) {
    // Adding 0.5 rounds to a multiple of 2^-24, the spacing of float16's subnormals.
    magnitude = bit_cast<uint32_t>(abs(x) + 0.5F) - bit_cast<uint32_t>(0.5F);
  } else if (abs(x) < 65536.0F) {
    magnitude = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  }
  return {static_cast<std::uint16_t>(magnitude | (bit_cast<uint32_t>(x) >> 16 & 0x8000))};
}

SAMEBITS_INLINE BFloat16 to_bfloat16(float x) {
  if (is_nan(x)) return {0x7fc0};
  const auto bits = bit_cast<uint32_t>(x);
  return {static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

template <class T>
SAMEBITS_INLINE int64_t saturate_to_int64(T x) {
  if (is_nan(x)) return 0;
  if (x >= T(0x1p63)) return INT64_MAX;
  return x <= T(-0x1p63) ? INT64_MIN : static_cast<int64_t>(x);
}

// A stored element as T, which is float or double.
template <class T, class Stored>
SAMEBITS_INLINE T widen(Stored x) {
  if constexpr (std::is_same_v<Stored, Bool>) {
    return static_cast<T>(static_cast<int32_t>(x.byte != 0));
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    return from_float16(x);
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return bit_cast<float>(uint32_t{x.bits} << 16);
  } else {
    return static_cast<T>(x);
  }
}

// A double reaches the 16-bit types through float32, as it does in PyTorch.
template <class Stored, class T>
SAMEBITS_INLINE Stored narrow(T x) {
  if constexpr (std::is_same_v<Stored, Bool>) {
    return {static_cast<std::uint8_t>(x != 0)};
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    return to_float16(static_cast<float>(x));
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return to_bfloat16(static_cast<float>(x));
  } else if constexpr (std::is_integral_v<Stored>) {
    return static_cast<Stored>(saturate_to_int64(x));
  } else {
    return static_cast<Stored>(x);
  }
}

}  // namespace spec
}  // namespace samebits

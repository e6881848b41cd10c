// Sums and products whose partial results may leave their type's range. Each rule carries the plain
// total beside one that has more exponents, and gives the plain one unless that is wrong.
#pragma once

#include "spec/float64_functions.h"
#include "spec/sums.h"

namespace samebits::spec {

template <class T>
inline constexpr T kSmallestNormal = static_cast<T>(sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022);

// The relative error up to which a result counts as right, and so keeps its bits.
template <class T>
inline constexpr T kTolerance = static_cast<T>(sizeof(T) == 4 ? 0x1p-18 : 0x1p-40);

template <class T>
SAMEBITS_INLINE T corrected(T plain, T accurate) {
  if (is_nan(accurate)) return plain;
  const T size = abs(accurate) < kSmallestNormal<T> ? T{kSmallestNormal<T>} : abs(accurate);
  return size < kInfinity && abs(plain - accurate) <= size * kTolerance<T> ? plain : accurate;
}

template <class T>
SAMEBITS_INLINE bool is_tiny(T x) {
  return abs(x) <= kSmallestNormal<T>;
}

template <class T>
struct UnboundedAddition {
  // No tensor has enough terms to overflow a sum of them at this scale.
  static constexpr T kScale = 0x1p-40;

  struct Value {
    T plain;
    T scaled;

    Value() = default;
    SAMEBITS_INLINE Value(T term)  // NOLINT(google-explicit-constructor): a term is a total
        : plain(term), scaled(term * kScale) {}
    SAMEBITS_INLINE explicit operator T() const {
      return abs(plain) < kInfinity ? plain : scaled * (1 / kScale);
    }
  };
  static constexpr T kIdentity = 0;

  static SAMEBITS_INLINE Value combine(Value a, Value b) {
    a.plain += b.plain;
    a.scaled += b.scaled;
    return a;
  }
};

// While no partial product leaves the range, both totals take the same roundings. The plain one
// also stands where both are tiny, and so wherever no factor's magnitude is above 1.
template <class T>
struct UnboundedMultiplication {
  struct Value {
    T plain;
    T significand;
    int64_t exponent;

    Value() = default;
    SAMEBITS_INLINE Value(T term)  // NOLINT(google-explicit-constructor): a term is a total
        : plain(term), significand(term), exponent(0) {}
    SAMEBITS_INLINE explicit operator T() const {
      if (exponent == 0 && significand == plain) return plain;
      const Value split = normalized(*this);
      if (is_tiny(plain) && split.exponent < kLeastExponent && is_finite(significand)) return plain;
      const int64_t shift = split.exponent < -2000 ? -2000 : lesser(split.exponent, 2000);
      const auto accurate = static_cast<T>(scaled(split.significand, shift));
      return is_tiny(plain) && is_tiny(accurate) ? plain : corrected(plain, accurate);
    }
  };
  static constexpr T kIdentity = 1;

  static SAMEBITS_INLINE Value combine(Value a, Value b) {
    const T size = abs(a.significand * b.significand);
    if (!(size > kSmallestNormal<T> && size < kInfinity)) {
      a = normalized(a);
      b = normalized(b);
    }
    a.plain *= b.plain;
    a.significand *= b.significand;
    a.exponent += b.exponent;
    return a;
  }

 private:
  static constexpr int64_t kLeastExponent = sizeof(T) == 4 ? -126 : -1022;

  static SAMEBITS_INLINE Value normalized(Value x) {
    const auto shift = static_cast<int64_t>(wide::exponent_of(x.significand));
    x.significand = static_cast<T>(scaled(x.significand, -shift));
    x.exponent += shift;
    return x;
  }
};

}  // namespace samebits::spec

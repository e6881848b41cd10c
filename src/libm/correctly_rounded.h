// The float64 functions of <math.h>, correctly rounded, and so the same on every platform.
//
// This is Ziv's strategy on the C library's own wider functions. Their last bits vary between
// platforms too, but far below those of a double. A `long double` estimate decides the rounding
// unless it lies close to a tie, and then the 113 bits of binary128 do.
#pragma once

#include <cmath>
#include <limits>
#include <optional>

// X(name, number of arguments). `sqrt`, `fmod` and the like are exact on every platform.
// clang-format off
#define SAMEBITS_LIBM_FUNCTIONS(X)                                                              \
  X(acos, 1) X(acosh, 1) X(asin, 1) X(asinh, 1) X(atan, 1) X(atan2, 2) X(atanh, 1) X(cbrt, 1)   \
  X(cos, 1) X(cosh, 1) X(erf, 1) X(erfc, 1) X(exp, 1) X(exp2, 1) X(expm1, 1) X(hypot, 2)        \
  X(log, 1) X(log10, 1) X(log1p, 1) X(log2, 1) X(sin, 1) X(sinh, 1) X(tan, 1) X(tanh, 1)
// clang-format on

namespace samebits::libm {

#ifdef __x86_64__
using Quad = __float128;
#else
using Quad = long double;
static_assert(std::numeric_limits<Quad>::digits == 113);
#endif

// At least 16 ULPs of a `long double`. glibc lists errors of up to 5 for these functions.
inline constexpr long double kEstimateError = 16 * std::numeric_limits<long double>::epsilon();

// The double that every value within a relative `error` of `estimate` rounds to, if there is one.
inline std::optional<double> certain_rounding(long double estimate,
                                              long double error = kEstimateError) {
  const auto inner = static_cast<double>(estimate * (1 - error));
  const auto outer = static_cast<double>(estimate * (1 + error));
  return inner == outer ? std::optional(inner) : std::nullopt;
}

#define SAMEBITS_PARAMETERS_1(Type) Type x
#define SAMEBITS_PARAMETERS_2(Type) Type x, Type y
// <math.h> hides the binary128 functions from some compilers, so they are declared by symbol.
#define SAMEBITS_DEFINE_ROUNDED(name, arity)                                                 \
  extern "C" Quad quad_##name(SAMEBITS_PARAMETERS_##arity(Quad)) __asm__(#name "f128");      \
  inline double name(SAMEBITS_PARAMETERS_##arity(double)) {                                  \
    const auto quick = certain_rounding(::name##l(SAMEBITS_PARAMETERS_##arity()));           \
    return quick ? *quick : static_cast<double>(quad_##name(SAMEBITS_PARAMETERS_##arity())); \
  }
SAMEBITS_LIBM_FUNCTIONS(SAMEBITS_DEFINE_ROUNDED)
#undef SAMEBITS_DEFINE_ROUNDED
#undef SAMEBITS_PARAMETERS_1
#undef SAMEBITS_PARAMETERS_2

extern "C" Quad quad_pow(Quad base, Quad exponent) __asm__("powf128");

inline double pow(double base, double exponent) {
  if (exponent == 2) return base * base;
  if (exponent == 0.5 && base > 0) return std::sqrt(base);
  if (base > 0) {
    // Five times as fast as `powl`. The exponential magnifies the logarithm's error.
    const long double logarithm = exponent * ::logl(base);
    const long double error = kEstimateError * (1 + std::abs(logarithm) / 4);
    if (std::abs(logarithm) < 64) {
      if (const auto quick = certain_rounding(::expl(logarithm), error)) return *quick;
    }
  }
  const auto quick = certain_rounding(::powl(base, exponent));
  return quick ? *quick : static_cast<double>(quad_pow(base, exponent));
}

}  // namespace samebits::libm

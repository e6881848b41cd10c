// The inner loops of cpu/map.cc for the rarer functions, which compute in doubles whatever their
// type. Lanes outside a function's common range take a side path, through the scalar loop.
#include <algorithm>

#include "cpu/scalar_loops.h"
#include "cpu/simd/wide_float32.h"

// clang-format off
#define SAMEBITS_VECTORISED_WIDE_FUNCTIONS(X)                                                     \
  X(sin) X(cos) X(tan) X(exp2) X(log2) X(log10) X(erfinv) X(pow) X(asin) X(acos) X(atan) X(atan2) \
  X(sinh) X(cosh) X(asinh) X(acosh) X(atanh) X(hypot) X(logaddexp) X(erfc) X(ndtri) X(fmod)       \
  X(remainder) X(floor_divide) X(logaddexp2) X(erfcx) X(log_ndtr) X(entr) X(xlog1py) X(sinc)      \
  X(lgamma) X(digamma) X(bessel_i) X(scaled_bessel_i) X(spherical_bessel_j0) X(fmax) X(fmin)      \
  X(heaviside) X(angle) X(mantissa_of) X(exponent_of) X(ldexp)
// clang-format on

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// Completes `values`, which are the results from element `first` on.
template <class T>
__attribute__((noinline)) void take_side_path(Function function, const T* const* in,
                                              const int64_t* masks, int64_t first,
                                              const double* is_done, T* values) {
  const MapLoop<T> scalar = scalar_loop<T>(function);
  for (int lane = 0; lane < kLanes<double>; ++lane) {
    if (is_done[lane] != 0) continue;
    const T* arguments[kMaxArity];
    for (int k = 0; k < arity(function); ++k) arguments[k] = in[k] + ((first + lane) & masks[k]);
    scalar(values + lane, arguments, masks, 1);
  }
}

template <int kArity, auto kOnVectors, class T>
SAMEBITS_INLINE Partial evaluate_at(const T* const* in, const int64_t* masks, int64_t i) {
  const Doubles x = load_doubles(in[0] + (i & masks[0]));
  if constexpr (kArity == 1) {
    return kOnVectors(x);
  } else {
    return kOnVectors(x, load_doubles(in[1] + (i & masks[1])));
  }
}

template <class T, Function kFunction, auto kOnVectors>
void wide_loop(T* out, const T* const* in, const int64_t* masks, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<double>) {
    const Partial y = evaluate_at<arity(kFunction), kOnVectors>(in, masks, i);
    if (!any(!y.is_done)) {
      store_doubles(out + i, y.value);
      continue;
    }
    // The output may be an input, which the side path has yet to read.
    T values[kLanes<double>];
    double is_done[kLanes<double>];
    store_doubles(values, y.value);
    store(is_done, select(y.is_done, 1.0, 0.0));
    take_side_path(kFunction, in, masks, i, is_done, values);
    std::copy_n(values, kLanes<double>, out + i);
  }
}

}  // namespace

template <class T>
MapLoop<T> wide_map_loop(Function function) {
  if constexpr (std::is_same_v<T, float>) {
#define X(name) \
  case Function::name: return wide_loop<T, Function::name, float32::name>;
    switch (function) {
      SAMEBITS_VECTORISED_WIDE_FUNCTIONS(X)
      default: return nullptr;
    }
#undef X
  } else {
#define X(name) \
  case Function::name: return wide_loop<T, Function::name, float64::name>;
    switch (function) {
      SAMEBITS_VECTORISED_WIDE_FUNCTIONS(X)
      default: return nullptr;
    }
#undef X
  }
}

SAMEBITS_INSTANTIATE(wide_map_loop)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

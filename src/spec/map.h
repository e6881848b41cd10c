// The map kernel: one pointwise function over operands of any element type and layout.
// A new function is a definition in pointwise.inc and a row here.
#pragma once

#include "spec/bessel_functions.h"
#include "spec/element_type.h"
#include "spec/layout.h"
#include "spec/orthogonal_polynomials.h"

// Rows are X(name, number of arguments).
// clang-format off

// Every function has a float32 and a float64 form. The first two lists are in pointwise.inc.
#define SAMEBITS_ALGEBRAIC_FUNCTIONS(X)                                                           \
  X(identity, 1) X(negate, 1) X(abs, 1) X(sign, 1) X(floor, 1) X(ceil, 1) X(trunc, 1)             \
  X(nearbyint, 1) X(fraction, 1) X(reciprocal, 1) X(sqrt, 1) X(rsqrt, 1) X(square, 1) X(cube, 1)  \
  X(add, 2) X(multiply, 2) X(divide, 2) X(trunc_divide, 2) X(add_scaled, 3) X(multiply_twice, 3)  \
  X(addcmul, 4) X(addcdiv, 4) X(lerp, 3) X(with_sign, 2) X(sign_bit, 1) X(equal, 2)               \
  X(not_equal, 2) X(less, 2) X(less_equal, 2) X(greater, 2) X(greater_equal, 2) X(maximum, 2)     \
  X(minimum, 2) X(clamp, 3) X(nan_to_num, 4) X(relu, 1) X(threshold, 3) X(threshold_gradient, 3)  \
  X(leaky_relu, 2) X(leaky_relu_gradient, 3) X(prelu_slope_gradient, 2) X(hardshrink, 2)          \
  X(softshrink, 2) X(shrink_gradient, 3) X(hardsigmoid, 1) X(hardsigmoid_gradient, 2)             \
  X(hardswish, 1) X(hardswish_gradient, 2) X(hardtanh_gradient, 4) X(sigmoid_gradient, 2)         \
  X(tanh_gradient, 2) X(squared_error, 2) X(squared_error_gradient, 3) X(smooth_l1, 3)            \
  X(smooth_l1_gradient, 4) X(huber, 3) X(huber_gradient, 4) X(inverse_deviation, 3)               \
  X(standardize, 3) X(normalize, 5) X(norm_slope, 3) X(norm_gradient, 6) X(running_average, 4)    \
  X(logit_gradient, 5) X(uniform_between, 3)

#define SAMEBITS_FLOAT32_FUNCTIONS(X)                                                             \
  X(exp, 1) X(expm1, 1) X(log, 1) X(log1p, 1) X(tanh, 1) X(sigmoid, 1) X(erf, 1) X(elu, 4)        \
  X(elu_gradient, 5) X(elu_gradient_from_result, 5) X(gelu, 1) X(gelu_gradient, 2)                \
  X(gelu_tanh, 1) X(gelu_tanh_gradient, 2) X(silu, 1) X(silu_gradient, 2) X(softplus, 3)          \
  X(softplus_gradient, 4) X(mish, 1) X(mish_gradient, 2) X(log_sigmoid, 1)                        \
  X(log_sigmoid_gradient, 2) X(xlogy, 2) X(binary_cross_entropy, 3)                               \
  X(binary_cross_entropy_gradient, 4) X(logit, 3)

// In the namespace `wide`.
#define SAMEBITS_DIVISION_FUNCTIONS(X) X(fmod, 2) X(remainder, 2) X(floor_divide, 2)
#define SAMEBITS_WIDE_FUNCTIONS(X)                                                                \
  X(sin, 1) X(cos, 1) X(tan, 1) X(exp2, 1) X(log2, 1) X(log10, 1) X(erfinv, 1) X(pow, 2)       \
  X(nextafter, 2) SAMEBITS_SPECIAL_FUNCTIONS(X)

// Those of them whose float32 form is the float64 one, rounded.
#define SAMEBITS_SPECIAL_FUNCTIONS(X)                                                             \
  X(asin, 1) X(acos, 1) X(atan, 1) X(atan2, 2) X(sinh, 1) X(cosh, 1) X(asinh, 1) X(acosh, 1)      \
  X(atanh, 1) X(hypot, 2) X(sinc, 1) X(logaddexp, 2) X(logaddexp2, 2) X(erfc, 1) X(erfcx, 1)      \
  X(ndtri, 1) X(log_ndtr, 1) X(entr, 1) X(xlog1py, 2) X(lgamma, 1) X(digamma, 1) X(polygamma, 2)  \
  X(zeta, 2) X(igamma, 2) X(igammac, 2) X(bessel_i, 2) X(scaled_bessel_i, 2) X(fmax, 2)           \
  X(fmin, 2) X(heaviside, 2) X(angle, 1) X(mantissa_of, 1) X(exponent_of, 1) X(ldexp, 2)          \
  X(gamma_sample_gradient, 2) X(dirichlet_sample_gradient, 3) X(igammac_of_any_shape, 2)          \
  X(bessel_j, 2) X(bessel_y, 2) X(bessel_k, 2) X(scaled_bessel_k, 2) X(spherical_bessel_j0, 1)    \
  X(airy_ai, 1) X(orthogonal_polynomial, 3)

#define SAMEBITS_FUNCTIONS(X)                                                                     \
  SAMEBITS_ALGEBRAIC_FUNCTIONS(X) SAMEBITS_FLOAT32_FUNCTIONS(X)                                   \
  SAMEBITS_DIVISION_FUNCTIONS(X) SAMEBITS_WIDE_FUNCTIONS(X)

// Spells out the arguments at(0), at(1), ... of a function from the tables.
#define SAMEBITS_ARGUMENTS_1(at) at(0)
#define SAMEBITS_ARGUMENTS_2(at) at(0), at(1)
#define SAMEBITS_ARGUMENTS_3(at) at(0), at(1), at(2)
#define SAMEBITS_ARGUMENTS_4(at) at(0), at(1), at(2), at(3)
#define SAMEBITS_ARGUMENTS_5(at) at(0), at(1), at(2), at(3), at(4)
#define SAMEBITS_ARGUMENTS_6(at) at(0), at(1), at(2), at(3), at(4), at(5)
// clang-format on

namespace samebits {

namespace spec {
#include "spec/pointwise.inc"

namespace wide {
#define X(name, arity)                                                                     \
  template <class... Floats>                                                               \
  SAMEBITS_INLINE float name(float x, Floats... rest) {                                    \
    return static_cast<float>(name(static_cast<double>(x), static_cast<double>(rest)...)); \
  }
SAMEBITS_SPECIAL_FUNCTIONS(X)
#undef X
}  // namespace wide
}  // namespace spec

inline constexpr int kMaxArity = 6;

enum class Function : std::uint8_t {
#define X(name, arity) name,
  SAMEBITS_FUNCTIONS(X)
#undef X
};

#define X(name, arity) arity,
inline constexpr int kArities[] = {SAMEBITS_FUNCTIONS(X)};
#undef X

constexpr int arity(Function function) { return kArities[static_cast<int>(function)]; }

// A tensor of any element type, or a constant where `data` is null.
struct Operand {
  void* data = nullptr;
  Type type = Type::float64;
  double constant = 0;
  Layout layout;

  // NOLINTBEGIN(google-explicit-constructor): argument lists read as formulas
  Operand() {}  // NOLINT(modernize-use-equals-default): leaves the layout's dimensions unwritten
  Operand(double value) : constant(value) {}
  template <class T>
  Operand(const View<T>& view)
      : data(const_cast<std::remove_const_t<T>*>(view.data)),
        type(type_of<T>()),
        layout(view.layout) {}
  // NOLINTEND(google-explicit-constructor)
};

// Each input is converted to `compute` (float32 or float64), and the result to the output's type.
// Tensor inputs have the output's sizes. The output may be an input, but not overlap one otherwise.
struct MapArgs {
  Function function;
  Type compute;
  Operand out;
  Operand in[kMaxArity];
};

}  // namespace samebits

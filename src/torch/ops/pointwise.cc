// Arithmetic, comparisons and activations.
#include "torch/support/pointwise.h"

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {
// Keeps the enumerators away from the folder's other files, which may be compiled with this one.
namespace formulas {

using enum Function;
using enum Promotion;

// An op whose arguments are its function's. The last few may be constants, which take no part in
// type promotion.
struct Row {
  std::string_view signature;
  Function function;
  Promotion promotion;
  int constants = 0;
};

constexpr Row kRows[] = {
    {"neg(self)", negate, none},
    {"abs(self)", Function::abs, none},
    {"sign sgn(self)", sign, none},
    {"floor(self)", Function::floor, none},
    {"ceil(self)", Function::ceil, none},
    {"trunc(self)", Function::trunc, none},
    {"round(self)", Function::nearbyint, none},
    {"frac(self)", fraction, none},
    {"reciprocal(self)", reciprocal, floating},
    {"sqrt(self)", Function::sqrt, floating},
    {"rsqrt(self)", rsqrt, floating},
    {"exp(self)", Function::exp, floating},
    {"exp2(self)", Function::exp2, floating},
    {"expm1(self)", Function::expm1, floating},
    {"log(self)", Function::log, floating},
    {"log2(self)", Function::log2, floating},
    {"log10(self)", Function::log10, floating},
    {"log1p(self)", Function::log1p, floating},
    {"sin(self)", Function::sin, floating},
    {"cos(self)", Function::cos, floating},
    {"tan(self)", Function::tan, floating},
    {"tanh(self)", Function::tanh, floating},
    {"sigmoid(self)", sigmoid, floating},
    {"erf(self)", Function::erf, floating},
    {"erfinv(self)", erfinv, floating},

    {"asin(self)", Function::asin, floating},
    {"acos(self)", Function::acos, floating},
    {"atan(self)", Function::atan, floating},
    {"sinh(self)", Function::sinh, floating},
    {"cosh(self)", Function::cosh, floating},
    {"asinh(self)", Function::asinh, floating},
    {"acosh(self)", Function::acosh, floating},
    {"atanh(self)", Function::atanh, floating},
    {"angle(self)", angle, floating},
    {"sinc(self)", sinc, floating},
    {"erfc(self)", Function::erfc, floating},
    {"special_erfcx(self)", erfcx, floating},
    {"special_ndtri(self)", ndtri, floating},
    {"special_log_ndtr(self)", log_ndtr, floating},
    {"special_airy_ai(x)", airy_ai, floating},
    {"special_spherical_bessel_j0(x)", spherical_bessel_j0, floating},
    {"special_entr(self)", entr, floating},
    {"lgamma(self)", Function::lgamma, floating},
    {"digamma(self)", digamma, floating},

    {"atan2(self, other)", Function::atan2, floating},
    {"hypot(self, other)", Function::hypot, common},
    {"logaddexp(self, other)", logaddexp, common},
    {"logaddexp2(self, other)", logaddexp2, common},
    {"fmax(self, other)", Function::fmax, common},
    {"fmin(self, other)", Function::fmin, common},
    {"heaviside(self, values)", heaviside, none},
    {"ldexp.Tensor(self, other)", Function::ldexp, floating},
    {"igamma(self, other)", igamma, common},
    {"igammac(self, other)", igammac_of_any_shape, common},
    {"special_zeta special_zeta.self_scalar special_zeta.other_scalar(self, other)", zeta,
     floating},
    {"special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar(self, other)",
     xlog1py, floating},
    {"_standard_gamma_grad(self, output)", gamma_sample_gradient, none},
    {"_dirichlet_grad(x, alpha, total)", dirichlet_sample_gradient, none},
    {"mul.Tensor mul.Scalar(self, other)", multiply, common},
    {"div.Tensor div.Scalar(self, other)", divide, floating},
    {"floor_divide floor_divide.Scalar(self, other)", floor_divide, common},
    {"fmod.Tensor fmod.Scalar(self, other)", Function::fmod, common},
    {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor(self, other)", Function::remainder,
     common},
    {"pow.Tensor_Tensor pow.Scalar(self, exponent)", Function::pow, common},
    {"copysign.Tensor copysign.Scalar(self, other)", with_sign, floating},
    {"xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other(self, other)", xlogy, floating},
    {"maximum clamp_min clamp_min.Tensor(self, other|min)", maximum, common},
    {"minimum clamp_max clamp_max.Tensor(self, other|max)", minimum, common},
    {"addcmul(self, tensor1, tensor2, value)", addcmul, common, 1},

    {"eq.Tensor eq.Scalar(self, other)", equal, predicate},
    {"ne.Tensor ne.Scalar(self, other)", not_equal, predicate},
    {"lt.Tensor lt.Scalar(self, other)", less, predicate},
    {"le.Tensor le.Scalar(self, other)", less_equal, predicate},
    {"gt.Tensor gt.Scalar(self, other)", greater, predicate},
    {"ge.Tensor ge.Scalar(self, other)", greater_equal, predicate},

    {"relu(self)", relu, none},
    {"threshold(self, threshold, value)", threshold, none, 2},
    {"threshold_backward(grad_output, self, threshold)", threshold_gradient, common, 1},
    {"leaky_relu(self, negative_slope)", leaky_relu, none, 1},
    {"_prelu_kernel(self, weight)", leaky_relu, none},
    {"hardtanh(self, min_val, max_val)", clamp, none, 2},
    {"hardtanh_backward(grad_output, self, min_val, max_val)", hardtanh_gradient, common, 2},
    {"hardshrink(self, lambd)", hardshrink, none, 1},
    {"hardshrink_backward softshrink_backward(grad_out|grad_output, self, lambd)", shrink_gradient,
     common, 1},
    {"hardsigmoid(self)", hardsigmoid, none},
    {"hardsigmoid_backward(grad_output, self)", hardsigmoid_gradient, common},
    {"hardswish(self)", hardswish, none},
    {"hardswish_backward(grad_output, self)", hardswish_gradient, common},
    {"sigmoid_backward(grad_output, output)", sigmoid_gradient, common},
    {"tanh_backward(grad_output, output)", tanh_gradient, common},
    {"elu(self, alpha, scale, input_scale)", elu, none, 3},
    {"silu(self)", silu, none},
    {"silu_backward(grad_output, self)", silu_gradient, common},
    {"softplus(self, beta, threshold)", softplus, none, 2},
    {"softplus_backward(grad_output, self, beta, threshold)", softplus_gradient, common, 2},
    {"mish(self)", mish, none},
    {"mish_backward(grad_output, self)", mish_gradient, common},
    {"log_sigmoid_backward(grad_output, self; buffer)", log_sigmoid_gradient, common},
};

Tensor apply(const Call& call, Function function, Promotion promotion,
             c10::ArrayRef<Argument> arguments) {
  return pointwise(function, promotion, arguments, call.destination());
}

Kernel kernel_for(const Row& row) {
  const int operands = arity(row.function) - row.constants;
  std::vector<SchemaTypes> accepted(operands, Parameter<Argument>::kAccepts);
  accepted.resize(operands + row.constants, Parameter<double>::kAccepts);
  return {accepted, [&row, operands](ArgumentReader& reader) -> Results {
            c10::SmallVector<Argument, kMaxArity> arguments;
            for (int i = 0; i < operands; ++i) arguments.push_back(reader.next<Argument>());
            for (int i = 0; i < row.constants; ++i) arguments.push_back(reader.next<double>());
            return {apply(reader.next<Call>(), row.function, row.promotion, arguments)};
          }};
}

bool is_bool(const Argument& argument) {
  return argument.tensor.defined() ? argument.tensor.scalar_type() == at::kBool
                                   : argument.number.isBoolean();
}

// a + sign * alpha * b
Kernel scaled_sum(double sign) {
  return [=](const Call& call, const Argument& a, const Argument& b, const at::Scalar& alpha) {
    decline_type_unless(!alpha.isBoolean() && (sign > 0 || !(is_bool(a) || is_bool(b))), at::kBool);
    const double scale = sign * checked_real(call, alpha);
    return scale == 1 ? apply(call, add, common, {a, b})
                      : apply(call, add_scaled, common, {a, b, scale});
  };
}

using RoundingMode = std::optional<std::string_view>;

bool divides_integers(const Call& call, const Argument& a, const Argument& b, RoundingMode mode) {
  const auto is_integer = [](const Argument& x) {
    return x.tensor.defined() ? at::isIntegralType(x.tensor.scalar_type(), true)
                              : x.number.isIntegral(true);
  };
  const Tensor destination = call.destination();
  return mode.has_value() && is_integer(a) && is_integer(b) &&
         (!destination.defined() || !destination.is_floating_point());
}

Tensor rounded_division(const Call& call, const Argument& a, const Argument& b, RoundingMode mode) {
  if (!mode.has_value()) return apply(call, divide, floating, {a, b});
  decline_unless(mode == "trunc" || mode == "floor", "the rounding mode trunc or floor");
  return apply(call, mode == "trunc" ? trunc_divide : floor_divide, common, {a, b});
}

Tensor power_of_number(const Call& call, const Tensor& base, const at::Scalar& exponent) {
  const double power = checked_real(call, exponent);
  if (base.is_floating_point()) {
    constexpr std::pair<double, Function> kShortcuts[] = {
        {1, identity},    {2, square},           {3, cube},
        {-1, reciprocal}, {0.5, Function::sqrt}, {-0.5, rsqrt}};
    for (const auto& [special, function] : kShortcuts) {
      if (power == special) return apply(call, function, common, {base});
    }
  }
  return apply(call, Function::pow, common, {base, exponent});
}

Tensor clamp_between(const Call& call, const Tensor& x, const std::optional<Argument>& low,
                     const std::optional<Argument>& high) {
  decline_unless(low.has_value() || high.has_value(), "at least one bound");
  return apply(call, clamp, common, {x, low.value_or(-HUGE_VAL), high.value_or(HUGE_VAL)});
}

Tensor replace_special_values(const Call& call, const Tensor& x, std::optional<double> for_nan,
                              std::optional<double> for_posinf, std::optional<double> for_neginf) {
  const at::ScalarType type = x.scalar_type();
  const double largest = type == at::kDouble     ? std::numeric_limits<double>::max()
                         : type == at::kHalf     ? 65504
                         : type == at::kBFloat16 ? 0x1.fep127
                                                 : std::numeric_limits<float>::max();
  return apply(
      call, nan_to_num, none,
      {x, for_nan.value_or(0), for_posinf.value_or(largest), for_neginf.value_or(-largest)});
}

Tensor add_quotient(const Call& call, const Tensor& x, const Tensor& dividend,
                    const Tensor& divisor, double scale) {
  decline_type_unless(dividend.is_floating_point() || divisor.is_floating_point(),
                      dividend.scalar_type());
  return apply(call, addcdiv, common, {x, dividend, divisor, scale});
}

Tensor interpolate(const Call& call, const Tensor& start, const Tensor& end,
                   const Argument& weight) {
  decline_unless_floating(start);
  const bool has_own_type = weight.tensor.defined() && weight.tensor.dim() > 0;
  decline_unless(
      start.dtype() == end.dtype() && (!has_own_type || weight.tensor.dtype() == start.dtype()),
      "tensors of one type");
  return apply(call, lerp, common, {start, end, weight});
}

void add_arithmetic(OpRegistry& registry) {
  registry.define("add.Tensor add.Scalar(self, other, alpha)", scaled_sum(1));
  registry.define("sub.Tensor sub.Scalar(self, other, alpha)", scaled_sum(-1));
  registry.define("rsub.Tensor rsub.Scalar(other, self, alpha)", scaled_sum(-1));
  registry.define("div.Tensor_mode div.Scalar_mode(self, other, rounding_mode)",
                  {.kernel = rounded_division, .is_exact = divides_integers});
  registry.define("pow.Tensor_Scalar(self, exponent)", power_of_number);
  registry.define("clamp clamp.Tensor(self, min, max)", clamp_between);
  registry.define("nan_to_num(self, nan, posinf, neginf)", replace_special_values);
  registry.define("addcdiv(self, tensor1, tensor2, value)", add_quotient);
  registry.define("lerp.Scalar lerp.Tensor(self, end, weight)", interpolate);
}

bool approximates_by_tanh(std::string_view approximate) {
  decline_unless(approximate == "none" || approximate == "tanh", "the approximation none or tanh");
  return approximate == "tanh";
}

void add_activations(OpRegistry& registry) {
  registry.define("gelu(self, approximate)", [](const Call& call, const Tensor& x,
                                                std::string_view approximate) {
    return apply(call, approximates_by_tanh(approximate) ? gelu_tanh : gelu, none, {x});
  });
  registry.define(
      "gelu_backward(grad_output, self, approximate)",
      [](const Call& call, const Tensor& gradient, const Tensor& x, std::string_view approximate) {
        return apply(call, approximates_by_tanh(approximate) ? gelu_tanh_gradient : gelu_gradient,
                     common, {gradient, x});
      });
  registry.define("elu_backward(grad_output, alpha, scale, input_scale, is_result, self_or_result)",
                  [](const Call& call, const Tensor& gradient, double alpha, double scale,
                     double input_scale, bool is_result, const Tensor& x) {
                    decline_unless(!is_result || alpha >= 0,
                                   "an alpha that is not negative, in place");
                    return apply(call, is_result ? elu_gradient_from_result : elu_gradient, common,
                                 {gradient, x, alpha, scale, input_scale});
                  });
  registry.define(
      "leaky_relu_backward(grad_output, self, negative_slope, self_is_result)",
      [](const Call& call, const Tensor& gradient, const Tensor& x, double slope, bool is_result) {
        decline_unless(!is_result || slope >= 0, "a slope that is not negative, in place");
        return apply(call, leaky_relu_gradient, common, {gradient, x, slope});
      });
  registry.define("logit(self, eps)",
                  [](const Call& call, const Tensor& x, std::optional<double> eps) {
                    const double low = !eps.has_value() || *eps < 0 ? -HUGE_VAL : *eps;
                    return apply(call, logit, floating, {x, low, 1 - low});
                  });
  registry.define(
      "logit_backward(grad_output, self, eps)",
      [](const Call& call, const Tensor& gradient, const Tensor& x, std::optional<double> eps) {
        const bool clamped = eps.has_value() && *eps >= 0;
        const double low = clamped ? *eps : 0;
        return apply(call, logit_gradient, common,
                     {gradient, x, low, 1 - low, clamped ? 0.0 : double{kNan}});
      });
  registry.define("softshrink(self, lambd)", [](const Call& call, const Tensor& x, double lambda) {
    decline_unless(lambda >= 0, "a lambda that is not negative");
    return apply(call, softshrink, none, {x, lambda});
  });
  registry.define("_prelu_kernel_backward(grad_output, self, weight)",
                  [](const Tensor& gradient, const Tensor& x, const Tensor& slope) -> Results {
                    return {pointwise(leaky_relu_gradient, none, {gradient, x, slope}),
                            pointwise(prelu_slope_gradient, none, {gradient, x})};
                  });
  // PyTorch's backward kernel reads the second result, exp(-|x|), and may yet be the one to run.
  registry.define("log_sigmoid_forward(self)", [](const Tensor& given) -> Results {
    const Tensor x = given.contiguous();
    return {pointwise(log_sigmoid, none, {x}), x.abs().neg_().exp_()};
  });
}

// A gated linear unit's values and gates.
std::pair<Tensor, Tensor> halves(const Tensor& x, int64_t given_dim) {
  const int dim = wrap_dim(given_dim, x);
  decline_unless(x.dim() > 0 && x.size(dim) % 2 == 0, "a dimension of even size");
  const int64_t half = x.size(dim) / 2;
  return {x.narrow(dim, 0, half), x.narrow(dim, half, half)};
}

void add_gated_units(OpRegistry& registry) {
  registry.define_floating("glu(self, dim)", [](const RealTensor& x, int64_t dim) {
    const auto [value, gate] = halves(x, dim);
    return value.mul(gate.sigmoid());
  });
  registry.define_floating("glu_backward(grad_output, self, dim)",
                           [](const RealTensor& gradient, const RealTensor& x, int64_t dim) {
                             Tensor d_x = allocate(x, x.sizes());
                             const auto [value, gate] = halves(x, dim);
                             const auto [d_value, d_gate] = halves(d_x, dim);
                             check_gradient_shape(gradient, value.sizes());
                             const Tensor open = gate.sigmoid();
                             compute(multiply, {gradient, open}, d_value);
                             compute(sigmoid_gradient, {gradient.mul(value), open}, d_gate);
                             return d_x;
                           });
  registry.define_floating("glu_jvp(glu, x, dx, dim)", [](const RealTensor& y, const RealTensor& x,
                                                          const RealTensor& d_x, int64_t dim) {
    const Tensor open = halves(x, dim).second.sigmoid();
    const auto [d_value, d_gate] = halves(d_x, dim);
    return d_value.mul(open).addcmul_(y.mul(d_gate), open.neg().add_(1));
  });
}

const OpModule kPointwiseOps([](OpRegistry& registry) {
  for (const Row& row : kRows) registry.define(row.signature, kernel_for(row));
  add_arithmetic(registry);
  add_activations(registry);
  add_gated_units(registry);
});

}  // namespace formulas
}  // namespace
}  // namespace samebits::bridge

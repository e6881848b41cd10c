// Arithmetic, comparisons, activations, conversions and ranges.
#include "torch/support/pointwise.h"
#include "torch/support/floating.h"

#include <ATen/native/Resize.h>

#include "torch/support/overlap.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {
// Keeps the enumerators away from the folder's other files, which may be compiled with this one.
namespace formulas {

using enum Function;
using enum Promotion;

// The function takes the op's first `operands` arguments, and then its real parameters.
struct Row {
  std::string_view overloads;
  Function function;
  Promotion promotion;
  int operands;
};

constexpr Row kRows[] = {
    {"neg", negate, none, 1},
    {"abs", Function::abs, none, 1},
    {"sign sgn", sign, none, 1},
    {"floor", Function::floor, none, 1},
    {"ceil", Function::ceil, none, 1},
    {"trunc", Function::trunc, none, 1},
    {"round", Function::nearbyint, none, 1},
    {"frac", fraction, none, 1},
    {"reciprocal", reciprocal, floating, 1},
    {"sqrt", Function::sqrt, floating, 1},
    {"rsqrt", rsqrt, floating, 1},
    {"exp", Function::exp, floating, 1},
    {"exp2", Function::exp2, floating, 1},
    {"expm1", Function::expm1, floating, 1},
    {"log", Function::log, floating, 1},
    {"log2", Function::log2, floating, 1},
    {"log10", Function::log10, floating, 1},
    {"log1p", Function::log1p, floating, 1},
    {"sin", Function::sin, floating, 1},
    {"cos", Function::cos, floating, 1},
    {"tan", Function::tan, floating, 1},
    {"tanh", Function::tanh, floating, 1},
    {"sigmoid", sigmoid, floating, 1},
    {"erf", Function::erf, floating, 1},
    {"erfinv", erfinv, floating, 1},

    {"asin", Function::asin, floating, 1},
    {"acos", Function::acos, floating, 1},
    {"atan", Function::atan, floating, 1},
    {"sinh", Function::sinh, floating, 1},
    {"cosh", Function::cosh, floating, 1},
    {"asinh", Function::asinh, floating, 1},
    {"acosh", Function::acosh, floating, 1},
    {"atanh", Function::atanh, floating, 1},
    {"angle", angle, floating, 1},
    {"sinc", sinc, floating, 1},
    {"erfc", Function::erfc, floating, 1},
    {"special_erfcx", erfcx, floating, 1},
    {"special_ndtri", ndtri, floating, 1},
    {"special_log_ndtr", log_ndtr, floating, 1},
    {"special_entr", entr, floating, 1},
    {"lgamma", Function::lgamma, floating, 1},
    {"digamma", digamma, floating, 1},

    {"atan2", Function::atan2, floating, 2},
    {"hypot", Function::hypot, common, 2},
    {"logaddexp", logaddexp, common, 2},
    {"logaddexp2", logaddexp2, common, 2},
    {"fmax", Function::fmax, common, 2},
    {"fmin", Function::fmin, common, 2},
    {"heaviside", heaviside, none, 2},
    {"ldexp.Tensor", Function::ldexp, floating, 2},
    {"igamma", igamma, common, 2},
    {"igammac", igammac_of_any_shape, common, 2},
    {"special_zeta special_zeta.self_scalar special_zeta.other_scalar", zeta, floating, 2},
    {"special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar", xlog1py, floating,
     2},
    {"_standard_gamma_grad", gamma_sample_gradient, none, 2},
    {"_dirichlet_grad", dirichlet_sample_gradient, none, 3},
    {"mul.Tensor mul.Scalar", multiply, common, 2},
    {"div.Tensor div.Scalar", divide, floating, 2},
    {"floor_divide floor_divide.Scalar", floor_divide, common, 2},
    {"fmod.Tensor fmod.Scalar", Function::fmod, common, 2},
    {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", Function::remainder, common, 2},
    {"pow.Tensor_Tensor pow.Scalar", Function::pow, common, 2},
    {"copysign.Tensor copysign.Scalar", with_sign, floating, 2},
    {"xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other", xlogy, floating, 2},
    {"maximum clamp_min clamp_min.Tensor", maximum, common, 2},
    {"minimum clamp_max clamp_max.Tensor", minimum, common, 2},
    {"addcmul", addcmul, common, 3},

    {"eq.Tensor eq.Scalar", equal, predicate, 2},
    {"ne.Tensor ne.Scalar", not_equal, predicate, 2},
    {"lt.Tensor lt.Scalar", less, predicate, 2},
    {"le.Tensor le.Scalar", less_equal, predicate, 2},
    {"gt.Tensor gt.Scalar", greater, predicate, 2},
    {"ge.Tensor ge.Scalar", greater_equal, predicate, 2},

    {"relu", relu, none, 1},
    {"threshold", threshold, none, 1},
    {"threshold_backward", threshold_gradient, common, 2},
    {"leaky_relu", leaky_relu, none, 1},
    {"_prelu_kernel", leaky_relu, none, 2},
    {"hardtanh", clamp, none, 1},
    {"hardtanh_backward", hardtanh_gradient, common, 2},
    {"hardshrink", hardshrink, none, 1},
    {"hardshrink_backward softshrink_backward", shrink_gradient, common, 2},
    {"hardsigmoid", hardsigmoid, none, 1},
    {"hardsigmoid_backward", hardsigmoid_gradient, common, 2},
    {"hardswish", hardswish, none, 1},
    {"hardswish_backward", hardswish_gradient, common, 2},
    {"sigmoid_backward", sigmoid_gradient, common, 2},
    {"tanh_backward", tanh_gradient, common, 2},
    {"elu", elu, none, 1},
    {"silu", silu, none, 1},
    {"silu_backward", silu_gradient, common, 2},
    {"softplus", softplus, none, 1},
    {"softplus_backward", softplus_gradient, common, 2},
    {"mish", mish, none, 1},
    {"mish_backward", mish_gradient, common, 2},
    {"log_sigmoid_backward", log_sigmoid_gradient, common, 2},
};

Results apply(const Call& call, Function function, Promotion promotion,
              c10::ArrayRef<Argument> arguments) {
  return {pointwise(function, promotion, arguments, call.destination())};
}

Results apply_row(const Call& call, const Row& row) {
  c10::SmallVector<Argument, kMaxArity> arguments;
  for (int i = 0; i < arity(row.function); ++i) {
    arguments.push_back(i < row.operands ? operand(call, i) : call.real(i));
  }
  return apply(call, row.function, row.promotion, arguments);
}

bool is_bool(const Argument& argument) {
  return argument.tensor.defined() ? argument.tensor.scalar_type() == at::kBool
                                   : argument.number.isBoolean();
}

// first + sign * alpha * second
Kernel scaled_sum(int first, int second, double sign) {
  return [=](const Call& call) {
    const Argument a = operand(call, first);
    const Argument b = operand(call, second);
    need(!call.scalar(2).isBoolean() && (sign > 0 || !(is_bool(a) || is_bool(b))));
    const double alpha = sign * call.real(2);
    return alpha == 1 ? apply(call, add, common, {a, b})
                      : apply(call, add_scaled, common, {a, b, alpha});
  };
}

bool has_integer_operands(const Call& call) {
  const auto integer = [&](int i) {
    return call.is_tensor(i) ? at::isIntegralType(call.tensor(i).scalar_type(), true)
                             : call.scalar(i).isIntegral(true);
  };
  const Tensor destination = call.destination();
  return integer(0) && integer(1) && (!destination.defined() || !destination.is_floating_point());
}

Results rounded_division(const Call& call) {
  const Argument arguments[] = {operand(call, 0), operand(call, 1)};
  if (call.is_none(2)) return apply(call, divide, floating, arguments);
  need(call.text(2) == "trunc" || call.text(2) == "floor");
  return apply(call, call.text(2) == "trunc" ? trunc_divide : floor_divide, common, arguments);
}

Results power_of_number(const Call& call) {
  const Tensor& base = call.tensor(0);
  const double exponent = call.real(1);
  if (base.is_floating_point()) {
    constexpr std::pair<double, Function> kShortcuts[] = {
        {1, identity},    {2, square},           {3, cube},
        {-1, reciprocal}, {0.5, Function::sqrt}, {-0.5, rsqrt}};
    for (const auto& [special, function] : kShortcuts) {
      if (exponent == special) return apply(call, function, common, {base});
    }
  }
  return apply(call, Function::pow, common, {base, call.scalar(1)});
}

Results clamp_between(const Call& call) {
  need(!call.is_none(1) || !call.is_none(2));
  const auto bound = [&](int i, double absent) {
    return call.is_none(i) ? Argument(absent) : operand(call, i);
  };
  return apply(call, clamp, common, {call.tensor(0), bound(1, -HUGE_VAL), bound(2, HUGE_VAL)});
}

Results replace_special_values(const Call& call) {
  const at::ScalarType type = call.tensor(0).scalar_type();
  const double largest = type == at::kDouble     ? std::numeric_limits<double>::max()
                         : type == at::kHalf     ? 65504
                         : type == at::kBFloat16 ? 0x1.fep127
                                                 : std::numeric_limits<float>::max();
  const auto value = [&](int i, double absent) { return call.is_none(i) ? absent : call.real(i); };
  return apply(call, nan_to_num, none,
               {call.tensor(0), value(1, 0), value(2, largest), value(3, -largest)});
}

Function gelu_kind(const Call& call, int i, Function exact, Function approximate) {
  need(call.text(i) == "none" || call.text(i) == "tanh");
  return call.text(i) == "none" ? exact : approximate;
}

void add_arithmetic(Table& table) {
  const auto define = [&](std::string_view overloads, Kernel kernel) {
    table.define(overloads, std::move(kernel), Takes::any);
  };
  define("add.Tensor add.Scalar", scaled_sum(0, 1, 1));
  define("sub.Tensor sub.Scalar", scaled_sum(0, 1, -1));
  define("rsub.Tensor rsub.Scalar", scaled_sum(1, 0, -1));
  table.define("div.Tensor_mode div.Scalar_mode",
               {.kernel = rounded_division, .takes = Takes::any, .is_exact = [](const Call& call) {
                  return !call.is_none(2) && has_integer_operands(call);
                }});
  define("pow.Tensor_Scalar", power_of_number);
  define("clamp clamp.Tensor", clamp_between);
  define("nan_to_num", replace_special_values);
  define("addcdiv", [](const Call& call) {
    need(call.tensor(1).is_floating_point() || call.tensor(2).is_floating_point());
    return apply_row(call, {"", addcdiv, common, 3});
  });
  define("lerp.Scalar lerp.Tensor", [](const Call& call) {
    need(call.tensor(0).is_floating_point() && call.tensor(0).dtype() == call.tensor(1).dtype());
    need(!call.is_tensor(2) || call.tensor(2).dim() == 0 ||
         call.tensor(2).dtype() == call.tensor(0).dtype());
    return apply_row(call, {"", lerp, common, 3});
  });
}

void add_activations(Table& table) {
  const auto define = [&](std::string_view overloads, Kernel kernel) {
    table.define(overloads, std::move(kernel), Takes::any);
  };
  define("gelu", [](const Call& call) {
    return apply(call, gelu_kind(call, 1, gelu, gelu_tanh), none, {call.tensor(0)});
  });
  define("gelu_backward", [](const Call& call) {
    return apply(call, gelu_kind(call, 2, gelu_gradient, gelu_tanh_gradient), common,
                 {call.tensor(0), call.tensor(1)});
  });
  define("elu_backward", [](const Call& call) {
    const bool from_result = call.flag(4);
    need(!from_result || call.real(1) >= 0);
    return apply(call, from_result ? elu_gradient_from_result : elu_gradient, common,
                 {call.tensor(0), call.tensor(5), call.real(1), call.real(2), call.real(3)});
  });
  define("leaky_relu_backward", [](const Call& call) {
    need(!call.flag(3) || call.real(2) >= 0);
    return apply_row(call, {"", leaky_relu_gradient, common, 2});
  });
  define("logit", [](const Call& call) {
    const double low = call.is_none(1) || call.real(1) < 0 ? -HUGE_VAL : call.real(1);
    return apply(call, logit, floating, {call.tensor(0), low, 1 - low});
  });
  define("logit_backward", [](const Call& call) {
    const bool clamped = !call.is_none(2) && call.real(2) >= 0;
    const double low = clamped ? call.real(2) : 0;
    return apply(call, logit_gradient, common,
                 {call.tensor(0), call.tensor(1), low, 1 - low, clamped ? 0.0 : double{kNan}});
  });
  define("softshrink", [](const Call& call) {
    need(call.real(1) >= 0);
    return apply_row(call, {"", softshrink, none, 1});
  });
  define("_prelu_kernel_backward", [](const Call& call) -> Results {
    return {pointwise(leaky_relu_gradient, none, {call.tensor(0), call.tensor(1), call.tensor(2)}),
            pointwise(prelu_slope_gradient, none, {call.tensor(0), call.tensor(1)})};
  });
  // PyTorch's backward kernel reads the second result, exp(-|x|), and may yet be the one to run.
  define("log_sigmoid_forward", [](const Call& call) -> Results {
    const Tensor x = call.tensor(0).contiguous();
    return {pointwise(log_sigmoid, none, {x}), x.abs().neg_().exp_()};
  });
  const auto halves = [](const Tensor& x, int dim) {
    need(x.dim() > 0 && x.size(dim) % 2 == 0);
    const int64_t half = x.size(dim) / 2;
    return std::pair(x.narrow(dim, 0, half), x.narrow(dim, half, half));
  };
  table.define_floating("glu", [=](const Call& call) -> Results {
    const auto [value, gate] =
        halves(call.floating(0), wrap_dim(call.integer(1), call.floating(0)));
    return {value.mul(gate.sigmoid())};
  });
  table.define_floating("glu_backward", [=](const Call& call) -> Results {
    const Tensor& x = call.floating(1);
    const Tensor d_x = allocate(x, x.sizes());
    const auto [value, gate] = halves(x, wrap_dim(call.integer(2), x));
    const auto [d_value, d_gate] = halves(d_x, wrap_dim(call.integer(2), x));
    need(call.floating(0).sizes() == value.sizes());
    const Tensor open = gate.sigmoid();
    compute(multiply, {call.floating(0), open}, d_value);
    compute(sigmoid_gradient, {call.floating(0).mul(value), open}, d_gate);
    return {d_x};
  });
  table.define_floating("glu_jvp", [=](const Call& call) -> Results {
    const int dim = wrap_dim(call.integer(3), call.floating(1));
    const Tensor open = halves(call.floating(1), dim).second.sigmoid();
    const auto [d_value, d_gate] = halves(call.floating(2), dim);
    return {d_value.mul(open).addcmul_(call.floating(0).mul(d_gate), open.neg().add_(1))};
  });
}

// PyTorch's own comparisons with zero would vary with flush-to-zero.
void add_truth_tests(Table& table) {
  const auto define = [&](std::string_view overloads, auto function) {
    table.define(
        overloads, [=](const Call& call) -> Results { return {function(call)}; }, Takes::any);
  };
  static constexpr auto kTruth = [](const Call& call, int i) {
    return call.tensor(i).to(at::kBool);
  };
  // These may write their truth values to a tensor of any type.
  const auto logical = [&](std::string_view overloads, auto function) {
    define(overloads, [=](const Call& call) {
      const Tensor result = function(call);
      return call.destination().defined() ? result.to(call.destination().dtype()) : result;
    });
  };
  logical("logical_not", [](const Call& call) { return kTruth(call, 0).logical_not(); });
  logical("logical_and", [](const Call& c) { return kTruth(c, 0).logical_and(kTruth(c, 1)); });
  logical("logical_or", [](const Call& c) { return kTruth(c, 0).logical_or(kTruth(c, 1)); });
  logical("logical_xor", [](const Call& c) { return kTruth(c, 0).logical_xor(kTruth(c, 1)); });
  define("nonzero", [](const Call& call) { return kTruth(call, 0).nonzero(); });
  define("nonzero_static",
         [](const Call& c) { return kTruth(c, 0).nonzero_static(c.integer(1), c.integer(2)); });
  define("isnan", [](const Call& call) { return call.tensor(0).ne(call.tensor(0)); });
  define("signbit", [](const Call& c) { return pointwise(sign_bit, predicate, {c.tensor(0)}); });
  define("isposinf", [](const Call& c) {
    return pointwise(equal, predicate, {c.tensor(0), HUGE_VAL});
  });
  define("isneginf", [](const Call& c) {
    return pointwise(equal, predicate, {c.tensor(0), -HUGE_VAL});
  });
}

void add_conversion(Table& table) {
  static constexpr auto kOnlyMoves = [](const Call& call) {
    const at::ScalarType to = call.tensor(0).scalar_type();
    const at::ScalarType from = call.tensor(1).scalar_type();
    return to == from || (at::isIntegralType(to, true) && at::isIntegralType(from, true));
  };
  const auto copy = [](const Call& call) -> Results {
    const Tensor to = call.updatable_self();
    // The source overlapped the destination, and has been copied since.
    if (kOnlyMoves(call)) return {to.copy_(call.tensor(1), call.flag(2))};
    convert(to, call.tensor(1), call.flag(2));
    return {to};
  };
  const auto is_exact = [](const Call& call) {
    const Tensor& from = call.tensor(1);
    return kOnlyMoves(call) && (call.form() != Form::in_place ||
                                overlap_of(call.tensor(0), from) != Overlap::unnoticed);
  };
  table.define("conj_physical", {.is_exact = [](const Call& call) {
                 const Tensor destination = call.destination();
                 return !call.tensor(0).is_complex() &&
                        (!destination.defined() || destination.dtype() == call.tensor(0).dtype());
               }});
  table.define("copy_", {.kernel = copy, .takes = Takes::any, .is_exact = is_exact});
}

// Values are computed in float64, and rounded once to the output's type.
Results write_range(const Call& call, const Tensor& values) {
  const Tensor destination = call.destination();
  type_of(destination.scalar_type());
  need(destination.scalar_type() != at::kBool);
  if (destination.numel() != values.numel()) at::native::resize_output(destination, values.sizes());
  convert(destination, values.view(destination.sizes()));
  return {destination};
}

Tensor count_from_zero(const Tensor& like, int64_t count) {
  const Tensor numbers = allocate(like, {count}, at::MemoryFormat::Contiguous, at::kLong);
  return numbers.fill_(1).cumsum(0).sub_(1).to(at::kDouble);
}

Results arange(const Call& call) {
  const bool only_end = call.size() == 1;
  const double start = only_end ? 0 : call.real(0);
  const double end = call.real(only_end ? 0 : 1);
  const double step = only_end ? 1 : call.real(2);
  const double count = std::ceil((end - start) / step);
  need(call.destination().is_floating_point() && std::isfinite(step) && count < 0x1p62 &&
       (step > 0 ? end >= start : step < 0 && end <= start));
  const Tensor numbers = count_from_zero(call.destination(), static_cast<int64_t>(count));
  return write_range(call, compute(add_scaled, {start, numbers, step}));
}

Tensor evenly_spaced(const Call& call) {
  const int64_t steps = call.integer(2);
  need(steps >= 0 && call.destination().is_floating_point());
  const Tensor numbers = count_from_zero(call.destination(), steps);
  const Tensor weights = numbers.div(static_cast<double>(std::max<int64_t>(steps - 1, 1)));
  return compute(lerp, {call.real(0), call.real(1), weights});
}

Results linspace(const Call& call) { return write_range(call, evenly_spaced(call)); }

Results logspace(const Call& call) {
  return write_range(call, compute(Function::pow, {call.real(3), evenly_spaced(call)}));
}

void add_all(Table& table) {
  for (const Row& row : kRows) {
    table.define(
        row.overloads, [&row](const Call& call) { return apply_row(call, row); }, Takes::any);
  }
  add_arithmetic(table);
  add_activations(table);
  add_truth_tests(table);
  add_conversion(table);
  table.define("arange.out arange.start_out", arange, Takes::any);
  table.define("linspace.out", linspace, Takes::any);
  table.define("logspace.out", logspace, Takes::any);
}

}  // namespace formulas
}  // namespace

void add_pointwise(Table& table) { formulas::add_all(table); }

}  // namespace samebits::bridge

// Pointwise ops on complex numbers. Sums and products are in the parts' own type. The rest compute
// in float64, and round once.
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/scalar_tensor.h>

#include "spec/complex.h"
#include "torch/ops/complex.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

// Two arguments in their common type, on one device. They broadcast to `sizes`.
struct ComplexPair {
  ComplexPair(const Argument& first, const Argument& second) {
    at::native::ResultTypeState state;
    c10::Device device = c10::kCPU;
    for (const Argument* argument : {&first, &second}) {
      const Tensor& tensor = argument->tensor;
      state = tensor.defined() ? at::native::update_result_type_state(tensor, state)
                               : at::native::update_result_type_state(argument->number, state);
      if (tensor.defined() && !tensor.is_cpu()) device = tensor.device();
    }
    type = checked_complex(at::native::result_type(state));
    const auto converted = [&](const Argument& x) {
      const at::TensorOptions options = at::dtype(type).device(device);
      if (!x.tensor.defined()) return at::scalar_tensor(x.number, options);
      if (x.tensor.device() == device) return x.tensor.to(type);
      decline_unless(x.tensor.is_cpu() && x.tensor.dim() == 0, "tensors on one device");
      return at::scalar_tensor(x.tensor.to(type).item(), options);
    };
    a = converted(first);
    b = converted(second);
    decline_unless(at::are_expandable(a.sizes(), b.sizes()), "tensors that broadcast together");
    sizes = at::infer_size_dimvector(a.sizes(), b.sizes());
  }

  at::ScalarType type;
  Tensor a;
  Tensor b;
  Sizes sizes;
};

// A result in the type of the call's destination, if that can hold it.
Tensor cast_for(const Call& call, const Tensor& result) {
  const Tensor destination = call.destination();
  if (!destination.defined()) return result;
  decline_unless(at::canCast(result.scalar_type(), destination.scalar_type()),
                 "a destination that can hold the result");
  return result.to(destination.scalar_type());
}

Tensor complex_product(const Argument& first, const Argument& second) {
  ComplexPair pair(first, second);
  if (pair.a.numel() == 1) std::swap(pair.a, pair.b);
  const Tensor a = parts_of(pair.a.expand(pair.sizes).contiguous()).view(-1);
  const bool repeats = pair.b.numel() == 1;
  const Tensor b = parts_of(repeats ? pair.b : pair.b.expand(pair.sizes).contiguous()).view(-1);
  Tensor result = allocate(pair.a, pair.sizes);
  with_real_type(a, [&]<class T>(T) {
    for_each(device(), result.numel(), 2,
             ComplexProduct<T>{in<T>(a).data, in<T>(b).data, repeats ? 0 : 2,
                               out<T>(parts_of(result).view(-1)).data});
  });
  return result;
}

// a + sign * alpha * b
Kernel complex_sum(double sign) {
  return [=](const Call& call, const Argument& a, const Argument& b, const at::Scalar& alpha) {
    decline_type_unless(!alpha.isBoolean(), at::kBool);
    ComplexPair pair(a, b);
    if (alpha.isComplex()) pair.b = complex_product(pair.b, alpha);
    const double scale = sign * (alpha.isComplex() ? 1 : alpha.toDouble());
    const Tensor result = allocate(pair.a, pair.sizes);
    compute(Function::add_scaled, {parts_of(pair.a), parts_of(pair.b), scale}, parts_of(result));
    return cast_for(call, result);
  };
}

// A complex tensor's parts, in float64.
struct WideParts {
  explicit WideParts(const Tensor& z)
      : real(real_of(z).to(at::kDouble)),
        imaginary(imaginary_of(z).to(at::kDouble)),
        type(z.scalar_type()) {}

  Tensor magnitude() const { return real.hypot(imaginary); }
  Tensor angle() const { return imaginary.atan2(real); }
  Tensor rounded(const Tensor& x, const Tensor& y) const { return joined(x, y, type); }

  Tensor real;
  Tensor imaginary;
  at::ScalarType type;
};

// Smith's method (1962), which squares nothing. Over zero, each part is divided by itself.
Tensor complex_quotient(const Argument& dividend, const Argument& divisor) {
  const ComplexPair pair(dividend, divisor);
  const WideParts a(pair.a);
  const WideParts b(pair.b);
  const Tensor is_flat = b.real.abs().ge(b.imaginary.abs());
  const Tensor larger = b.real.where(is_flat, b.imaginary);
  const Tensor smaller = b.imaginary.where(is_flat, b.real);
  const Tensor is_plain = smaller.eq(0);
  const Tensor ratio = smaller.div(larger).masked_fill_(is_plain, 0);
  const Tensor scale = larger.addcmul(smaller, ratio);
  const auto part = [&](const Tensor& x, const Tensor& y) {
    return x.where(is_plain, x.addcmul(y, ratio)).div_(scale);
  };
  return a.rounded(
      part(a.real.where(is_flat, a.imaginary), a.imaginary.where(is_flat, a.real)),
      part(a.imaginary.where(is_flat, a.real.neg()), a.real.neg().where(is_flat, a.imaginary)));
}

// `size * factor`, where a factor of zero stays zero even beside an infinite size.
Tensor stretched(const Tensor& size, const Tensor& factor) {
  return factor.where(factor.eq(0), size.mul(factor));
}

Tensor complex_exp(const Tensor& z) {
  const WideParts x(z);
  const Tensor size = x.real.exp();
  return x.rounded(size.mul(x.imaginary.cos()), stretched(size, x.imaginary.sin()));
}

Tensor complex_log(const Tensor& z) {
  const WideParts x(z);
  return x.rounded(x.magnitude().log(), x.angle());
}

Tensor complex_sqrt(const Tensor& z) {
  const WideParts x(z);
  const Tensor larger = x.magnitude().mul(0.5).add(x.real.abs(), 0.5).sqrt();
  const Tensor smaller = x.imaginary.abs().div(larger.mul(2)).masked_fill_(larger.eq(0), 0);
  const Tensor is_left = x.real.lt(0);
  return x.rounded(smaller.where(is_left, larger),
                   larger.where(is_left, smaller).copysign(x.imaginary));
}

Tensor complex_power(const Tensor& z, const at::Scalar& exponent) {
  decline_type_unless(z.is_complex(), at::kComplexFloat);
  const c10::complex<double> power = exponent.toComplexDouble();
  if (power == 0.0) return z.new_ones(z.sizes());
  if (power == 1.0) return z.clone();
  if (power == 2.0) return complex_product(z, z);
  if (power == 3.0) return complex_product(complex_product(z, z), z);
  if (power == 0.5) return complex_sqrt(z);
  if (power == -1.0) return complex_quotient(at::Scalar(1), z);
  checked_complex(z.scalar_type());
  const Tensor result =
      complex_exp(complex_product(complex_log(z.to(at::kComplexDouble)), exponent));
  return (power.real() > 0 ? result.masked_fill(z.eq(0), 0) : result).to(z.scalar_type());
}

Tensor complex_sign(const Tensor& z) {
  const WideParts x(z);
  const Tensor size = x.magnitude();
  const Tensor divisor = size.masked_fill(size.eq(0), 1);
  return x.rounded(x.real.div(divisor), x.imaginary.div(divisor));
}

Tensor are_equal(const Argument& a, const Argument& b) {
  const ComplexPair pair(a, b);
  return real_of(pair.a)
      .eq(real_of(pair.b))
      .logical_and_(imaginary_of(pair.a).eq(imaginary_of(pair.b)));
}

Tensor copy_complex(const Call& call, const Tensor& self, const Tensor& from, bool non_blocking) {
  decline_unless(is_expandable(from, self.sizes()), "a source that broadcasts");
  if (!from.is_complex()) decline_unknown_type(from.scalar_type());
  Tensor to = call.updatable_self();
  // A copy does no arithmetic, and so takes complex32 too.
  if (!from.is_complex()) {
    at::view_as_real(to).select(-1, 0).copy_(from, non_blocking);
    at::view_as_real(to).select(-1, 1).zero_();
  } else if (to.is_complex()) {
    at::view_as_real(to).copy_(at::view_as_real(from), non_blocking);
  } else if (to.scalar_type() == at::kBool) {
    to.copy_(from.ne(0), non_blocking);
  } else {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
    to.copy_(at::view_as_real(from).select(-1, 0), non_blocking);
  }
  return to;
}

void define_unary(OpRegistry& registry, const std::string& names,
                  Tensor (*function)(const Tensor&)) {
  registry.define_complex(names + "(self)", [=](const Call& call, const Tensor& z) {
    return cast_for(call, function(z));
  });
}

void define_binary(OpRegistry& registry, const std::string& name,
                   Tensor (*function)(const Argument&, const Argument&)) {
  registry.define_complex(c10::str(name, ".Tensor ", name, ".Scalar(self, other)"),
                          [=](const Call& call, const Argument& a, const Argument& b) {
                            return cast_for(call, function(a, b));
                          });
}

const OpModule kComplexPointwiseOps([](OpRegistry& registry) {
  registry.define("complex(real, imag)", [](const RealTensor& real, const RealTensor& imaginary) {
    return joined(real, imaginary, at::toComplexType(real.scalar_type()));
  });
  registry.define("polar(abs, angle)", [](const RealTensor& size, const RealTensor& angle) {
    return joined(size.mul(angle.cos()), size.mul(angle.sin()),
                  at::toComplexType(size.scalar_type()));
  });
  registry.define_complex("copy_(self, src, non_blocking)", copy_complex);
  registry.define_complex("add.Tensor add.Scalar(self, other, alpha)", complex_sum(1));
  registry.define_complex("sub.Tensor sub.Scalar(self, other, alpha)", complex_sum(-1));
  registry.define_complex("rsub.Tensor rsub.Scalar(other, self, alpha)", complex_sum(-1));
  registry.define_complex("pow.Tensor_Scalar(self, exponent)", complex_power);
  define_binary(registry, "mul", complex_product);
  define_binary(registry, "div", complex_quotient);
  define_binary(registry, "eq", are_equal);
  define_binary(registry, "ne", [](const Argument& a, const Argument& b) {
    return are_equal(a, b).logical_not_();
  });
  define_unary(registry, "neg", [](const Tensor& z) { return from_parts(parts_of(z).neg()); });
  define_unary(registry, "conj_physical _conj_physical", [](const Tensor& z) {
    return joined(real_of(z), imaginary_of(z).neg(), z.scalar_type());
  });
  registry.define_complex("abs(self)", [](const Call& call, const Tensor& z) {
    decline_unless(call.form() != Form::in_place, "a destination apart from its input");
    return cast_for(call, real_of(z).hypot(imaginary_of(z)));
  });
  define_unary(registry, "angle",
               [](const Tensor& z) { return imaginary_of(z).atan2(real_of(z)); });
  define_unary(registry, "reciprocal",
               [](const Tensor& z) { return complex_quotient(at::Scalar(1), z); });
  define_unary(registry, "sgn", complex_sign);
  define_unary(registry, "exp", complex_exp);
  define_unary(registry, "log", complex_log);
  define_unary(registry, "sqrt", complex_sqrt);
});

}  // namespace
}  // namespace samebits::bridge

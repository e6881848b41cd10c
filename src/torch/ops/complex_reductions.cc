// Complex sums, norms, matrix products and random fills, each as a real op on the parts.
#include <ATen/ops/linalg_vector_norm.h>

#include <numbers>

#include "torch/ops/complex.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Tensor in_result_type(const Call& call, const Tensor& x, OptionalDtype dtype) {
  const Tensor destination = call.destination();
  return x.to(
      checked_complex(dtype.value_or((destination.defined() ? destination : x).scalar_type())));
}

Kernel sum_of_parts(bool averages) {
  return [=](const Call& call, const Tensor& x, const Sizes& given, bool keepdim,
             OptionalDtype dtype) {
    const Tensor z = in_result_type(call, x, dtype);
    Sizes dims;
    for (const int64_t dim : given) dims.push_back(wrap_dim(dim, z));
    for (int64_t dim = 0; given.empty() && dim < z.dim(); ++dim) dims.push_back(dim);
    if (z.dim() == 0) return z.clone();
    const Tensor parts = parts_of(z);
    const at::IntArrayRef along(dims);
    return from_parts(averages ? parts.mean(along, keepdim) : parts.sum(along, keepdim));
  };
}

// Four real products, so that the product of the transposes has the same bits.
Tensor complex_matrix_product(const Tensor& a, const Tensor& b, int64_t rank) {
  decline_unless(a.dtype() == b.dtype() && a.dim() == rank && b.dim() == rank,
                 "operands of one type, and of the op's rank");
  decline_unless(a.size(-1) == b.size(-2) && (rank == 2 || a.size(0) == b.size(0)),
                 "matching batch and inner sizes");
  const Tensor left = parts_of(a).movedim(-1, -3).flatten(-3, -2);
  const Tensor right = parts_of(b).flatten(-2);
  const Tensor products = (rank == 2 ? left.mm(right) : left.bmm(right))
                              .unflatten(-2, {2, a.size(-2)})
                              .unflatten(-1, {b.size(-1), 2});
  const auto of = [&](int a_part, int b_part) {
    return products.select(-4, a_part).select(-1, b_part);
  };
  return joined(of(0, 0).sub(of(1, 1)), of(0, 1).add(of(1, 0)), a.scalar_type());
}

Tensor complex_mm(const Tensor& a, const Tensor& b) { return complex_matrix_product(a, b, 2); }
Tensor complex_bmm(const Tensor& a, const Tensor& b) { return complex_matrix_product(a, b, 3); }

Tensor complex_mv(const Tensor& a, const Tensor& b) {
  return complex_mm(a, b.unsqueeze(-1)).squeeze_(1);
}

Tensor complex_dot(const Tensor& a, const Tensor& b) {
  return complex_mv(a.unsqueeze(0), b).squeeze_(0);
}

// alpha * multiply(a, b) + beta * addend
Kernel with_complex_addend(Tensor (*multiply)(const Tensor&, const Tensor&)) {
  return [=](const Tensor& addend, const Tensor& a, const Tensor& b, const at::Scalar& beta,
             const at::Scalar& alpha) {
    const Tensor result = multiply(a, b);
    decline_unless(addend.dtype() == result.dtype() && is_expandable(addend, result.sizes()),
                   "an addend that fits the result");
    if (alpha.toComplexDouble() != 1.0) result.mul_(alpha);
    return beta.toComplexDouble() == 0.0 ? result : result.add_(addend, beta);
  };
}

const OpModule kComplexReductionOps([](OpRegistry& registry) {
  registry.define_complex("sum sum.dim_IntList(self, dim?, keepdim?, dtype)", sum_of_parts(false));
  registry.define_complex("mean mean.dim(self, dim?, keepdim?, dtype)", sum_of_parts(true));
  registry.define_complex("cumsum(self, dim, dtype)", [](const Call& call, const Tensor& x,
                                                         int64_t given_dim, OptionalDtype dtype) {
    const Tensor z = in_result_type(call, x, dtype);
    const int dim = wrap_dim(given_dim, z);
    return z.dim() == 0 ? z.clone() : from_parts(parts_of(z).cumsum(dim));
  });
  registry.define_complex(
      "linalg_vector_norm(self, ord, dim, keepdim, dtype)",
      [](const Tensor& z, double order, const Sizes& dims, bool keepdim, OptionalDtype dtype) {
        decline_unless(z.is_complex() && dtype.value_or(z.scalar_type()) == z.scalar_type(),
                       "the input's own dtype");
        return at::linalg_vector_norm(
            z.abs(), order, dims.empty() ? at::OptionalIntArrayRef() : at::IntArrayRef(dims),
            keepdim);
      });
  registry.define_complex("mm(self, mat2)", complex_mm);
  registry.define_complex("bmm(self, mat2)", complex_bmm);
  registry.define_complex("dot(self, tensor)", complex_dot);
  registry.define_complex("vdot(self, other)", [](const Tensor& a, const Tensor& b) {
    return complex_dot(a.conj_physical(), b);
  });
  registry.define_complex("addmm(self, mat1, mat2, beta, alpha)", with_complex_addend(complex_mm));
  registry.define_complex("addmv(self, mat, vec, beta, alpha)", with_complex_addend(complex_mv));
  registry.define_complex("baddbmm(self, batch1, batch2, beta, alpha)",
                          with_complex_addend(complex_bmm));
  registry.define_complex("uniform_(self, from, to, generator)",
                          [](const Call& call, const Tensor&, double from, double to,
                             const OptionalGenerator& generator) {
                            Tensor z = call.updatable_self();
                            parts_of(z).uniform_(from, to, generator);
                            return z;
                          });
  registry.define_complex("normal_(self, mean, std, generator)",
                          [](const Call& call, const Tensor&, double mean, double deviation,
                             const OptionalGenerator& generator) {
                            Tensor z = call.updatable_self();
                            parts_of(z).normal_(mean, deviation / std::numbers::sqrt2, generator);
                            return z;
                          });
});

}  // namespace
}  // namespace samebits::bridge

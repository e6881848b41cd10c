// What sparse gradients need.
#include <ATen/ops/cat.h>

#include "torch/ops/sparse_entries.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {
namespace {

Entries coo_entries(const Tensor& tensor) {
  decline_unless(tensor.is_sparse(), "the COO layout");
  return Entries(tensor);
}

// self + sign * alpha * other
Kernel sparse_sum(int sign) {
  return [=](const Call& call, const Tensor& self, const Tensor& given,
             const at::Scalar& scale) -> Results {
    Entries other(given);
    decline_unless(self.sizes() == given.sizes() &&
                       at::canCast(other.values.scalar_type(), self.scalar_type()),
                   "tensors of one shape, and a type that can hold the result");
    decline_unless(call.form() == Form::in_place || self.dtype() == other.values.dtype(),
                   "tensors of one type");
    const at::Scalar alpha = sign > 0 ? scale : -scale;
    other.values = other.values.to(self.scalar_type());
    if (is_dense(self)) {
      const Tensor result = call.updatable_self();
      const Tensor rows =
          other.as_rows(result).index_add_(0, other.positions(), other.values, alpha);
      return {rows.is_alias_of(result) ? result : result.copy_(rows.view(result.sizes()))};
    }
    Entries both = coo_entries(self);
    decline_unless(given.is_sparse() && both.sparse_dims() == other.sparse_dims(),
                   "two COO tensors with as many sparse dimensions");
    both.indices = at::cat({both.indices, other.indices}, 1);
    both.values = at::cat({both.values, other.values.mul(alpha)});
    both.is_coalesced = false;
    both = both.coalesced();
    return {both.with_values(both.values)};
  };
}

// For a function that keeps zero. One that is not linear needs each position's total.
template <class Function>
Tensor on_values(const Tensor& x, bool linear, Function function) {
  const Entries given = coo_entries(x);
  const Entries entries = linear ? given : given.coalesced();
  return entries.with_values(function(entries.values));
}

Kernel unary_on_values(bool linear, Tensor (Tensor::*function)() const) {
  return [=](const Tensor& x) { return on_values(x, linear, std::mem_fn(function)); };
}

// The dense tensor's values at the entries' positions.
Tensor values_at(const Entries& entries, const Tensor& dense) {
  decline_unless(is_dense(dense) && is_expandable(dense, entries.sizes),
                 "a dense tensor that broadcasts to the sparse one");
  return entries.as_rows(dense.expand(entries.sizes)).index_select(0, entries.positions());
}

Tensor multiply_sparse(const Tensor& self, const Argument& other) {
  const bool swapped = is_dense(self) && other.tensor.defined();
  const Entries entries = coo_entries(swapped ? other.tensor : self);
  if (!other.tensor.defined()) return entries.with_values(entries.values.mul(other.number));
  const Tensor& factor = swapped ? self : other.tensor;
  decline_unless(is_dense(factor), "one dense factor");
  return entries.with_values(
      entries.values.mul(factor.dim() == 0 ? factor : values_at(entries, factor)));
}

Tensor divide_sparse(const Tensor& self, const Argument& divisor) {
  return on_values(self, /*linear=*/true, [&](const Tensor& values) {
    if (!divisor.tensor.defined()) return values.div(divisor.number);
    decline_unless(is_dense(divisor.tensor) && divisor.tensor.dim() == 0,
                   "one number to divide by");
    return values.div(divisor.tensor);
  });
}

Tensor raise_sparse(const Call& call, const Tensor& self, const at::Scalar& exponent) {
  decline_unless(checked_real(call, exponent) > 0, "a positive exponent");
  return on_values(self, /*linear=*/false,
                   [&](const Tensor& values) { return values.pow(exponent); });
}

const OpModule kSparseOps([](OpRegistry& registry) {
  registry.define_sparse("add.Tensor(self, other, alpha)", sparse_sum(1));
  registry.define_sparse("sub.Tensor(self, other, alpha)", sparse_sum(-1));
  registry.define_sparse("mul.Tensor mul.Scalar(self, other)", multiply_sparse);
  registry.define_sparse("div.Tensor div.Scalar(self, other)", divide_sparse);
  registry.define_sparse("neg(self)", unary_on_values(/*linear=*/true, &Tensor::neg));
  registry.define_sparse("abs(self)", unary_on_values(/*linear=*/false, &Tensor::abs));
  registry.define_sparse("sqrt(self)", unary_on_values(/*linear=*/false, &Tensor::sqrt));
  registry.define_sparse("pow.Tensor_Scalar(self, exponent)", raise_sparse);
  registry.define_sparse("_coalesce(self)", [](const Tensor& x) {
    const Entries entries = coo_entries(x).coalesced();
    return entries.with_values(entries.values.clone());
  });
  registry.define_sparse("sparse_mask(self, mask)", [](const Tensor& x, const Tensor& mask) {
    const Entries entries = coo_entries(mask);
    decline_unless(x.sizes() == mask.sizes(), "a mask of the tensor's shape");
    return entries.with_values(values_at(entries, x.to_dense()));
  });
  registry.define_sparse("sum(self, dtype)", [](const Tensor& x, OptionalDtype dtype) {
    return Entries(x).coalesced().values.sum(dtype);
  });
});

}  // namespace
}  // namespace samebits::bridge

// What sparse gradients and sparse-dense products need. Entries at one position are chain-summed in
// their stored order.
#include <ATen/ops/_convert_indices_from_csr_to_coo.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/unique_consecutive.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {
namespace {

// A COO, CSR or CSC tensor as coordinates and values.
struct Entries {
  explicit Entries(const Tensor& tensor) : sizes(tensor.sizes()) {
    if (tensor.is_sparse()) {
      indices = tensor._indices();
      values = tensor._values();
      is_coalesced = tensor.is_coalesced();
      return;
    }
    const bool by_rows = tensor.layout() == at::kSparseCsr;
    decline_unless((by_rows || tensor.layout() == at::kSparseCsc) && tensor.dim() == 2,
                   "the COO layout, or a matrix in CSR or CSC");
    indices =
        by_rows ? at::_convert_indices_from_csr_to_coo(tensor.crow_indices(), tensor.col_indices())
                : at::_convert_indices_from_csr_to_coo(tensor.ccol_indices(), tensor.row_indices(),
                                                       false, true);
    values = tensor.values();
    is_coalesced = by_rows;
  }

  int64_t sparse_dims() const { return indices.size(0); }

  // Row-major, over the sparse dimensions.
  Tensor positions() const {
    Tensor flat = indices.new_zeros({indices.size(1)});
    for (int64_t d = 0; d < sparse_dims(); ++d)
      flat = checked_index(indices[d], 0, sizes[d]).add(flat, sizes[d]);
    return flat;
  }

  // A dense tensor of these sizes, with its sparse dimensions merged.
  Tensor as_rows(const Tensor& dense) const {
    decline_unless(dense.sizes() == at::IntArrayRef(sizes), "tensors of one shape");
    Sizes merged(values.sizes());
    merged[0] = c10::multiply_integers(sizes.begin(), sizes.begin() + sparse_dims());
    return dense.reshape(merged);
  }

  Entries coalesced() const {
    if (is_coalesced) return *this;
    const auto [sorted, order] = positions().sort(true, 0, false);
    const auto [distinct, slots, counts] = at::unique_consecutive(sorted, true, true);
    Sizes summed(values.sizes());
    summed[0] = distinct.numel();
    Entries result = *this;
    result.indices = indices.index_select(1, order.index_select(0, counts.cumsum(0).sub_(counts)));
    result.values = values.new_zeros(summed).index_add_(0, slots, values.index_select(0, order));
    result.is_coalesced = true;
    return result;
  }

  // A COO tensor with these coordinates.
  Tensor with_values(const Tensor& others) const {
    return at::_sparse_coo_tensor_unsafe(indices.clone(), others, sizes,
                                         others.options().layout(at::kSparse), is_coalesced);
  }

  Sizes sizes;
  Tensor indices;
  Tensor values;
  bool is_coalesced;
};

Entries coo_entries(const Tensor& tensor) {
  decline_unless(tensor.is_sparse(), "the COO layout");
  return Entries(tensor);
}

bool is_dense(const Tensor& tensor) { return tensor.layout() == at::kStrided; }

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

// Each output chain-sums its row's rounded products, in the entries' order.
Tensor times_dense(const Entries& a, const Tensor& dense) {
  decline_unless(a.sparse_dims() == 2 && a.values.dim() == 1 && dense.size(0) == a.sizes[1],
                 "matrices that fit each other");
  const Tensor rows = checked_index(a.indices[0], 0, a.sizes[0]);
  const Tensor columns = checked_index(a.indices[1], 0, a.sizes[1]);
  if (dense.is_cpu()) {
    return weighted_row_scatter(rows, a.sizes[0], columns, widened(a.values), widened(dense));
  }
  const Tensor values = widened(a.values).unsqueeze(1);
  return in_parts(dense.size(1), values.numel(), 1, [&](int64_t first, int64_t count) {
    const Tensor terms =
        widened(dense.narrow(1, first, count).index_select(0, columns)).mul_(values);
    return terms.new_zeros({a.sizes[0], count}).index_add_(0, rows, terms);
  });
}

// One factor is sparse, and the other dense. The result is widened.
Tensor mixed_product(const Tensor& a, const Tensor& b) {
  decline_unless(
      a.dim() == 2 && b.dim() == 2 && a.dtype() == b.dtype() && is_dense(a) != is_dense(b),
      "one sparse and one dense matrix of one type");
  if (is_dense(b)) return times_dense(Entries(a), b);
  Entries transposed(b);
  transposed.indices = transposed.indices.flip(0);
  std::swap(transposed.sizes[0], transposed.sizes[1]);
  return times_dense(transposed, a.t()).t().contiguous();
}

Tensor times_vector(const Tensor& matrix, const Tensor& vector) {
  decline_unless(is_dense(vector) && vector.dim() == 1, "a dense vector");
  return mixed_product(matrix, vector.unsqueeze(1)).squeeze(1);
}

// beta * addend + alpha * multiply(a, b)
Kernel added_product(Tensor (*multiply)(const Tensor&, const Tensor&)) {
  return [=](const Tensor& addend, const Tensor& a, const Tensor& b, double beta, double alpha) {
    const Tensor result = multiply(a, b);
    decline_unless(
        is_dense(addend) && addend.dtype() == a.dtype() && is_expandable(addend, result.sizes()),
        "a dense addend that fits the result");
    result.mul_(alpha);
    if (beta != 0) result.add_(widened(addend).mul(beta));
    return result.to(addend.scalar_type());
  };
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
  registry.define_sparse("mm(self, mat2)", [](const Tensor& a, const Tensor& b) {
    return mixed_product(a, b).to(a.scalar_type());
  });
  registry.define_sparse("mv(self, vec)", [](const Tensor& a, const Tensor& b) {
    return times_vector(a, b).to(a.scalar_type());
  });
  registry.define_sparse("addmm(self, mat1, mat2, beta, alpha)", added_product(mixed_product));
  registry.define_sparse("addmv(self, mat, vec, beta, alpha)", added_product(times_vector));
});

}  // namespace
}  // namespace samebits::bridge

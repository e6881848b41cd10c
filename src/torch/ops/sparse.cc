// What sparse gradients and sparse-dense products need. Entries at one position are chain-summed in
// their stored order.
#include <ATen/ops/_convert_indices_from_csr_to_coo.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/unique_consecutive.h>

#include "torch/support/floating.h"
#include "torch/support/scatter.h"
#include "torch/support/op_registry.h"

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
    need((by_rows || tensor.layout() == at::kSparseCsc) && tensor.dim() == 2);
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
    need(dense.sizes() == at::IntArrayRef(sizes));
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
  need(tensor.is_sparse());
  return Entries(tensor);
}

bool is_dense(const Tensor& tensor) { return tensor.layout() == at::kStrided; }

// self + sign * alpha * other
Kernel sparse_sum(int sign) {
  return [=](const Call& call) -> Results {
    const Tensor& self = call.tensor(0);
    Entries other(call.tensor(1));
    need(self.sizes() == call.tensor(1).sizes() &&
         at::canCast(other.values.scalar_type(), self.scalar_type()));
    need(call.form() == Form::in_place || self.dtype() == other.values.dtype());
    const at::Scalar alpha = sign > 0 ? call.scalar(2) : -call.scalar(2);
    other.values = other.values.to(self.scalar_type());
    if (is_dense(self)) {
      const Tensor result = call.updatable_self();
      const Tensor rows =
          other.as_rows(result).index_add_(0, other.positions(), other.values, alpha);
      return {rows.is_alias_of(result) ? result : result.copy_(rows.view(result.sizes()))};
    }
    Entries both = coo_entries(self);
    need(call.tensor(1).is_sparse() && both.sparse_dims() == other.sparse_dims());
    both.indices = at::cat({both.indices, other.indices}, 1);
    both.values = at::cat({both.values, other.values.mul(alpha)});
    both.is_coalesced = false;
    both = both.coalesced();
    return {both.with_values(both.values)};
  };
}

// For a function that keeps zero. One that is not linear needs each position's total.
template <class Function>
Kernel on_values(bool linear, Function function) {
  return [=](const Call& call) -> Results {
    const Entries given = coo_entries(call.tensor(0));
    const Entries entries = linear ? given : given.coalesced();
    return {entries.with_values(function(call, entries.values))};
  };
}

// The dense tensor's values at the entries' positions.
Tensor values_at(const Entries& entries, const Tensor& dense) {
  need(is_dense(dense) && is_expandable(dense, entries.sizes));
  return entries.as_rows(dense.expand(entries.sizes)).index_select(0, entries.positions());
}

Results sparse_product(const Call& call) {
  const int sparse = is_dense(call.tensor(0)) ? 1 : 0;
  const Entries entries = coo_entries(call.tensor(sparse));
  if (!call.is_tensor(1)) return {entries.with_values(entries.values.mul(call.scalar(1)))};
  const Tensor& factor = call.tensor(1 - sparse);
  need(is_dense(factor));
  return {entries.with_values(
      entries.values.mul(factor.dim() == 0 ? factor : values_at(entries, factor)))};
}

Tensor divided_values(const Call& call, const Tensor& values) {
  if (!call.is_tensor(1)) return values.div(call.scalar(1));
  need(is_dense(call.tensor(1)) && call.tensor(1).dim() == 0);
  return values.div(call.tensor(1));
}

// Each output chain-sums its row's rounded products, in the entries' order.
Tensor times_dense(const Entries& a, const Tensor& dense) {
  need(a.sparse_dims() == 2 && a.values.dim() == 1 && dense.size(0) == a.sizes[1]);
  const Tensor rows = checked_index(a.indices[0], 0, a.sizes[0]);
  const Tensor columns = checked_index(a.indices[1], 0, a.sizes[1]);
  const Tensor values = widened(a.values).unsqueeze(1);
  return in_parts(dense.size(1), values.numel(), 1, [&](int64_t first, int64_t count) {
    const Tensor terms =
        widened(dense.narrow(1, first, count).index_select(0, columns)).mul_(values);
    return terms.new_zeros({a.sizes[0], count}).index_add_(0, rows, terms);
  });
}

// One factor is sparse, and the other dense. The result is widened.
Tensor mixed_product(const Tensor& a, const Tensor& b) {
  need(a.dim() == 2 && b.dim() == 2 && a.dtype() == b.dtype() && is_dense(a) != is_dense(b));
  if (is_dense(b)) return times_dense(Entries(a), b);
  Entries transposed(b);
  transposed.indices = transposed.indices.flip(0);
  std::swap(transposed.sizes[0], transposed.sizes[1]);
  return times_dense(transposed, a.t()).t().contiguous();
}

Kernel added_product(bool vector) {
  return [=](const Call& call) -> Results {
    const Tensor& addend = call.tensor(0);
    need(!vector || (is_dense(call.tensor(2)) && call.tensor(2).dim() == 1));
    Tensor result =
        mixed_product(call.tensor(1), vector ? call.tensor(2).unsqueeze(1) : call.tensor(2));
    if (vector) result = result.squeeze(1);
    need(is_dense(addend) && addend.dtype() == call.tensor(1).dtype() &&
         is_expandable(addend, result.sizes()));
    result.mul_(call.real(4));
    if (call.real(3) != 0) result.add_(widened(addend).mul(call.real(3)));
    return {result.to(addend.scalar_type())};
  };
}

void add_sparse_pointwise(Table& table) {
  table.define_sparse("add.Tensor", sparse_sum(1));
  table.define_sparse("sub.Tensor", sparse_sum(-1));
  table.define_sparse("mul.Tensor mul.Scalar", sparse_product);
  table.define_sparse("div.Tensor div.Scalar", on_values(true, divided_values));
  table.define_sparse("neg", on_values(true, [](const Call&, const Tensor& x) { return x.neg(); }));
  table.define_sparse("abs",
                      on_values(false, [](const Call&, const Tensor& x) { return x.abs(); }));
  table.define_sparse("sqrt",
                      on_values(false, [](const Call&, const Tensor& x) { return x.sqrt(); }));
  table.define_sparse("pow.Tensor_Scalar", on_values(false, [](const Call& call, const Tensor& x) {
                        need(call.real(1) > 0);
                        return x.pow(call.scalar(1));
                      }));
}

}  // namespace

void add_sparse(Table& table) {
  add_sparse_pointwise(table);
  table.define_sparse("_coalesce", [](const Call& call) -> Results {
    const Entries entries = coo_entries(call.tensor(0)).coalesced();
    return {entries.with_values(entries.values.clone())};
  });
  table.define_sparse("sparse_mask", [](const Call& call) -> Results {
    const Entries mask = coo_entries(call.tensor(1));
    need(call.tensor(0).sizes() == call.tensor(1).sizes());
    return {mask.with_values(values_at(mask, call.tensor(0).to_dense()))};
  });
  table.define_sparse("sum", [](const Call& call) -> Results {
    return {Entries(call.tensor(0)).coalesced().values.sum(call.dtype(1))};
  });
  table.define_sparse("mm", [](const Call& call) -> Results {
    return {mixed_product(call.tensor(0), call.tensor(1)).to(call.tensor(0).scalar_type())};
  });
  table.define_sparse("mv", [](const Call& call) -> Results {
    need(is_dense(call.tensor(1)) && call.tensor(1).dim() == 1);
    return {mixed_product(call.tensor(0), call.tensor(1).unsqueeze(1))
                .squeeze(1)
                .to(call.tensor(0).scalar_type())};
  });
  table.define_sparse("addmm", added_product(false));
  table.define_sparse("addmv", added_product(true));
}

}  // namespace samebits::bridge

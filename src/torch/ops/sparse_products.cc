// Products of sparse and dense matrices.
#include <ATen/ops/_sparse_csr_tensor_unsafe.h>
#include <ATen/ops/cat.h>

#include "torch/ops/sparse_entries.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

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
  return times_dense(Entries(b).transposed(), a.t()).t().contiguous();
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

Entries csr_entries(const Tensor& matrix) {
  decline_unless(matrix.layout() == at::kSparseCsr && matrix.dense_dim() == 0, "a matrix in CSR");
  return Entries(matrix);
}

Tensor csr_with_values(const Tensor& pattern, const Tensor& values) {
  return at::_sparse_csr_tensor_unsafe(
      pattern.crow_indices().clone(), pattern.col_indices().clone(),
      values.to(pattern.scalar_type()), pattern.sizes(), pattern.options());
}

// The lane sum of the rounded products a[i, :] b[j, :], for each entry (i, j). The result is
// widened.
Tensor sampled_products(const Entries& entries, const Tensor& a, const Tensor& b) {
  const Tensor rows = checked_index(entries.indices[0], 0, a.size(0));
  const Tensor columns = checked_index(entries.indices[1], 0, b.size(0));
  return in_parts(rows.numel(), a.size(1), 0, [&](int64_t first, int64_t count) {
    return widened(a.index_select(0, rows.narrow(0, first, count)))
        .mul_(b.index_select(0, columns.narrow(0, first, count)))
        .sum(1);
  });
}

Tensor add_sampled_product(const Call& call, const Tensor& self, const Tensor& a, const Tensor& b,
                           double beta, double alpha) {
  const Entries entries = csr_entries(self);
  decline_unless(call.form() == Form::functional, "no destination");
  decline_unless(is_dense(a) && is_dense(b) && a.dim() == 2 && b.dim() == 2 &&
                     a.dtype() == self.dtype() && b.dtype() == self.dtype() &&
                     a.size(1) == b.size(0) &&
                     self.sizes() == at::IntArrayRef{a.size(0), b.size(1)},
                 "dense factors that fit the sparse matrix");
  const Tensor values = sampled_products(entries, a, b.t().contiguous()).mul_(alpha);
  if (beta != 0) values.add_(widened(entries.values).mul(beta));
  return csr_with_values(self, values);
}

// A product in which each row's terms are averaged, or give their extreme.
class ReducedProduct {
 public:
  ReducedProduct(const Tensor& a, const Tensor& dense, std::string_view reduce)
      : a_(a), entries_(csr_entries(a)), dense_(dense), reduction_(reduce) {
    decline_unless(reduction_.fold != Fold::product && reduce != "add",
                   "the reduction sum, mean, amax or amin");
    decline_unless(is_dense(dense) && dense.dim() == 2 && dense.dtype() == a.dtype() &&
                       dense.size(0) == a.size(1),
                   "a dense factor that fits the sparse one");
  }

  // Also gives the entry that each extreme came from. An empty row gives 0, and the entry count.
  Results forward() const {
    const at::ScalarType index_type = a_.col_indices().scalar_type();
    if (reduction_.fold == Fold::sum) {
      return {averaged(times_dense(entries_, dense_)).to(a_.scalar_type()),
              dense_.new_empty({0}, index_type)};
    }
    const Tensor terms =
        widened(dense_.index_select(0, entries_.indices[1])).mul_(entries_.values.unsqueeze(1));
    const Tensor winners = first_largest(reduction_.fold == Fold::maximum ? terms : terms.neg(),
                                         entries_.indices[0], a_.size(0));
    return {padded(terms).gather(0, winners).to(a_.scalar_type()), winners.to(index_type)};
  }

  Results backward(const Tensor& gradient, const Tensor& winners,
                   std::array<bool, 2> wanted) const {
    check_gradient_shape(gradient, {a_.size(0), dense_.size(1)});
    decline_unless(is_dense(gradient) && gradient.dtype() == a_.dtype(),
                   "a dense gradient of the factors' type");
    Results results = reduction_.fold == Fold::sum
                          ? sum_gradients(averaged(widened(gradient)), wanted)
                          : extreme_gradients(widened(gradient), winners);
    return {wanted[0] ? csr_with_values(a_, results[0]) : Tensor(),
            wanted[1] ? results[1].to(a_.scalar_type()) : Tensor()};
  }

 private:
  // With a row of zeros after the last.
  static Tensor padded(const Tensor& x) {
    Sizes sizes(x.sizes());
    sizes[0] = 1;
    return at::cat({x, x.new_zeros(sizes)});
  }

  Tensor averaged(const Tensor& rows) const {
    if (!reduction_.averages) return rows;
    return rows.div(a_.crow_indices().diff().clamp_min_(1).unsqueeze(1));
  }

  Results sum_gradients(const Tensor& gradient, std::array<bool, 2> wanted) const {
    return {wanted[0] ? sampled_products(entries_, gradient, dense_) : Tensor(),
            wanted[1] ? times_dense(entries_.transposed(), gradient) : Tensor()};
  }

  Results extreme_gradients(const Tensor& gradient, const Tensor& given_winners) const {
    check_gradient_shape(given_winners, gradient.sizes());
    const int64_t count = entries_.values.numel();
    const Tensor winners = checked_index(given_winners, 0, count + 1);
    const Tensor is_empty = winners.eq(count);
    const Tensor columns = padded(entries_.indices[1]).take(winners);
    Results results{gradient.new_zeros({count}), gradient.new_zeros(dense_.sizes())};
    if (count == 0) return results;
    scatter_fold(Fold::sum, results[0], 0, winners.masked_fill(is_empty, -1).flatten(),
                 gradient.mul(dense_.gather(0, columns)).flatten());
    scatter_fold(Fold::sum, results[1], 0, columns.masked_fill(is_empty, -1),
                 gradient.mul(padded(entries_.values).take(winners)));
    return results;
  }

  Tensor a_;
  Entries entries_;
  Tensor dense_;
  NamedFold reduction_;
};

const OpModule kSparseProductOps([](OpRegistry& registry) {
  registry.define_sparse("mm(self, mat2)", [](const Tensor& a, const Tensor& b) {
    return mixed_product(a, b).to(a.scalar_type());
  });
  registry.define_sparse("mv(self, vec)", [](const Tensor& a, const Tensor& b) {
    return times_vector(a, b).to(a.scalar_type());
  });
  registry.define_sparse("addmm(self, mat1, mat2, beta, alpha)", added_product(mixed_product));
  registry.define_sparse("addmv(self, mat, vec, beta, alpha)", added_product(times_vector));
  registry.define_sparse("sparse_sampled_addmm(self, mat1, mat2, beta, alpha)",
                         add_sampled_product);
  registry.define_sparse("_sparse_mm_reduce_impl(self, other, reduce)",
                         [](const Tensor& a, const Tensor& b, std::string_view reduce) {
                           return ReducedProduct(a, b, reduce).forward();
                         });
  registry.define_sparse(
      "_sparse_mm_reduce_impl_backward(self, weight, reduce, grad_out, arg_out, output_mask)",
      [](const Tensor& a, const Tensor& b, std::string_view reduce, const Tensor& gradient,
         const Tensor& winners, std::array<bool, 2> wanted) {
        return ReducedProduct(a, b, reduce).backward(gradient, winners, wanted);
      });
});

}  // namespace
}  // namespace samebits::bridge

#include "torch/ops/matrices.h"

#include <ATen/ExpandUtils.h>

#include "composite/factorizations.h"
#include "composite/solves.h"

namespace samebits::bridge {

MatrixBatch::MatrixBatch(const Tensor& like, const Tensor& other) : type_(like.scalar_type()) {
  const auto leading = [](const Tensor& matrices) {
    decline_unless(matrices.dim() >= 2, "matrices");
    return matrices.sizes().slice(0, matrices.dim() - 2);
  };
  sizes_ = Sizes(leading(like));
  if (other.defined()) sizes_ = at::infer_size_dimvector(sizes_, leading(other));
}

Tensor MatrixBatch::by_rows(const Tensor& matrices) const {
  Sizes sizes = sizes_;
  sizes.append({matrices.size(-2), matrices.size(-1)});
  return allocate_as(matrices, sizes, at::kDouble)
      .copy_(matrices)
      .view({count(), matrices.size(-2), matrices.size(-1)});
}

Tensor MatrixBatch::restored(const Tensor& result) const {
  Sizes sizes = sizes_;
  sizes.append(result.sizes().begin() + 1, result.sizes().end());
  const at::ScalarType type = result.is_floating_point() ? type_ : result.scalar_type();
  const bool matrices = result.dim() == 3;
  // Not a view, which autograd could not give a forward gradient of another layout.
  const Tensor shaped = matrices ? result.reshape(sizes).mT() : result.reshape(sizes);
  const Tensor memory = allocate_as(result, shaped.sizes(), type).copy_(shaped);
  return matrices ? memory.transpose_(-2, -1) : memory;
}

Tensor identities(const Tensor& like, int64_t rows, int64_t columns) {
  Tensor result = like.new_zeros({like.size(0), columns, rows}).mT();
  result.diagonal(0, 1, 2).fill_(1);
  return result;
}

void substitute(const Tensor& a, const Tensor& x, bool upper, bool unit_diagonal) {
  const Tensor rows = x.contiguous();
  composite::substitute(device(), in<double>(a.contiguous()), out<double>(rows), upper,
                        unit_diagonal);
  if (!rows.is_same(x)) x.copy_(rows);
}

Reflectors Reflectors::of(const Tensor& a) {
  Reflectors result{a, a.new_zeros({a.size(0), lesser(a.size(1), a.size(2))})};
  result.reflect(Reflection::factor, a);
  return result;
}

void Reflectors::reflect(Reflection reflection, const Tensor& x) const {
  TORCH_INTERNAL_ASSERT(x.numel() == 0 || x.size(1) == 1 ||
                        (x.stride(1) == 1 && vectors.stride(1) == 1));
  composite::reflect(device(),
                     {reflection, out<double>(vectors), out<double>(tau), out<double>(x)});
}

Tensor Reflectors::product(int64_t columns) const {
  Tensor q = identities(vectors, vectors.size(1), columns);
  reflect(Reflection::accumulate, q);
  return q;
}

PivotedFactors PivotedFactors::of(const Tensor& a) {
  PivotedFactors result{a, a.new_zeros({a.size(0), lesser(a.size(1), a.size(2))}, at::kInt),
                        a.new_zeros({a.size(0)}, at::kInt)};
  composite::factor_lu(
      device(), {out<double>(a), out<int32_t>(result.pivots), out<int32_t>(result.info).data});
  return result;
}

Tensor PivotedFactors::order() const {
  const Tensor wide = pivots.to(at::kLong);
  check_index_range(wide, 1, factors.size(1) + 1);
  Tensor result = allocate(wide, {factors.size(0), factors.size(1)});
  for_each(device(), result.size(0), result.size(1),
           PivotOrder{in<int64_t>(wide), out<int64_t>(result)});
  return result;
}

Tensor PivotedFactors::solve(const Tensor& b, bool transposed) const {
  const Tensor index = order().unsqueeze(2).expand(b.sizes());
  Tensor x = transposed ? b.clone() : b.gather(1, index);
  const Tensor both = transposed ? factors.mT() : factors;
  substitute(both, x, false, !transposed);
  substitute(both, x, true, transposed);
  return transposed ? x.scatter(1, index, x) : x;
}

}  // namespace samebits::bridge

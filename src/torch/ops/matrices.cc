#include "torch/ops/matrices.h"

#include <ATen/ExpandUtils.h>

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
  for (int64_t k = 0; k < result.tau.size(1); ++k) {
    for_each(device(), a.size(0), 8 * a.size(1),
             MakeReflector{out<double>(a), out<double>(result.tau), k});
    result.apply(k, a.slice(2, k + 1));
  }
  return result;
}

void Reflectors::apply(int64_t k, const Tensor& x) const {
  TORCH_INTERNAL_ASSERT(x.numel() == 0 || x.size(1) == 1 ||
                        (x.stride(1) == 1 && vectors.stride(1) == 1));
  const auto run = [&]<int kColumns>(ApplyReflector<kColumns> body) {
    body = {in<double>(vectors), in<double>(tau), out<double>(x), k};
    for_each(device(), x.size(0) * body.groups(), kColumns * (x.size(1) - k), body);
  };
  x.is_cpu() ? run(ApplyReflector<6>{}) : run(ApplyReflector<1>{});
}

Tensor Reflectors::product(int64_t columns) const {
  Tensor q = identities(vectors, vectors.size(1), columns);
  for (int64_t k = tau.size(1) - 1; k >= 0; --k) apply(k, q.slice(2, k));
  return q;
}

PivotedFactors PivotedFactors::of(const Tensor& a) {
  const int64_t steps = lesser(a.size(1), a.size(2));
  PivotedFactors result{a, a.new_zeros({a.size(0), steps}, at::kInt),
                        a.new_zeros({a.size(0)}, at::kInt)};
  // A GPU has threads to spare for each row.
  const int64_t panel_width = a.is_cpu() ? EliminatePanel::kDepth : a.size(2);
  for (int64_t first = 0; first < steps; first += panel_width) {
    const int64_t end = first + panel_width < steps ? first + panel_width : a.size(2);
    for (int64_t k = first; k < lesser(end, steps); ++k) {
      for_each(device(), a.size(0), a.size(1) + a.size(2),
               ChoosePivot{out<double>(a), out<int32_t>(result.pivots),
                           out<int32_t>(result.info).data, k});
      for_each(device(), a.size(0) * (a.size(1) - k - 1), end - k,
               EliminateRow{out<double>(a), k, end});
    }
    if (end == a.size(2)) break;
    const Tensor panel = a.slice(1, first).slice(2, first, end).contiguous();
    const EliminatePanel body{in<double>(panel), out<double>(a.slice(1, first).slice(2, end))};
    for_each(device(), a.size(0) * body.strips(), 4 * panel.size(1) * panel.size(2), body);
  }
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
  Tensor x = transposed ? b.clone() : b.mT().gather(2, index.mT()).mT();
  const Tensor both = transposed ? factors.mT() : factors;
  substitute(both, x, false, !transposed);
  substitute(both, x, true, transposed);
  return transposed ? x.scatter(1, index, x) : x;
}

}  // namespace samebits::bridge

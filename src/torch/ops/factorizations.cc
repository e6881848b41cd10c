// Cholesky, QR and LU factorisation, and determinants.
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/_linalg_det.h>
#include <ATen/ops/_linalg_slogdet.h>

#include "torch/ops/matrices.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Results factor_cholesky(const Call& call) {
  const Tensor& given = square(call.floating(0));
  const MatrixBatch batch(given);
  const bool upper = call.flag(1);
  const Tensor a = batch.by_rows(upper ? given.mT() : given);
  const Tensor lower = a.new_zeros(a.sizes());
  const Tensor info = a.new_zeros({batch.count()}, at::kInt);
  for (int64_t k = 0; k < a.size(1); ++k) {
    for_each(device(), batch.count() * (a.size(1) - k), 2 * k + 32,
             CholeskyColumn{in<double>(a), out<double>(lower), out<int32_t>(info).data, k});
  }
  if (call.flag(2))
    at::_linalg_check_errors(batch.restored(info), "linalg.cholesky_ex", given.dim() == 2);
  return {batch.restored(upper ? lower.mT() : lower), batch.restored(info)};
}

Results factor_qr(const Call& call) {
  const MatrixBatch batch(call.floating(0));
  const std::string_view mode = call.text(1);
  need(mode == "reduced" || mode == "complete" || mode == "r");
  const Reflectors reflectors = Reflectors::of(batch.by_columns(call.floating(0)));
  const int64_t inner = mode == "complete" ? reflectors.vectors.size(1) : reflectors.tau.size(1);
  return {mode == "r" ? call.floating(0).new_empty({0}) : batch.restored(reflectors.product(inner)),
          batch.restored(reflectors.vectors.slice(1, 0, inner).triu())};
}

// The call starts with reflectors and their factors.
Reflectors given_reflectors(const Call& call, const MatrixBatch& batch) {
  const Tensor& vectors = call.floating(0);
  const Tensor& tau = call.floating(1);
  need(tau.dim() == vectors.dim() - 1 &&
       tau.size(-1) <= lesser(vectors.size(-2), vectors.size(-1)));
  need(tau.sizes().slice(0, tau.dim() - 1) == vectors.sizes().slice(0, tau.dim() - 1));
  return {batch.by_columns(vectors), batch.by_rows(tau.unsqueeze(-2)).squeeze(1)};
}

Results multiply_reflectors(const Call& call) {
  const MatrixBatch batch(call.floating(0));
  need(call.floating(0).size(-2) >= call.floating(0).size(-1));
  return {batch.restored(given_reflectors(call, batch).product(call.floating(0).size(-1)))};
}

Results multiply_by_reflectors(const Call& call) {
  const MatrixBatch batch(call.floating(0));
  const Tensor& other = call.floating(2);
  const bool left = call.flag(3);
  const Reflectors reflectors = given_reflectors(call, batch);
  const int64_t count = reflectors.tau.size(1);
  need(other.dim() == call.floating(0).dim() &&
       other.sizes().slice(0, other.dim() - 2) ==
           call.floating(0).sizes().slice(0, other.dim() - 2));
  const Tensor x = batch.by_columns(left ? other : other.mT());
  need(x.size(1) == reflectors.vectors.size(1) &&
       count == lesser(x.size(1), reflectors.vectors.size(2)));
  for (int64_t i = 0; i < count; ++i) reflectors.apply(call.flag(4) == left ? i : count - 1 - i, x);
  return {batch.restored(left ? x : x.mT())};
}

Results factor_lu(const Call& call) {
  const MatrixBatch batch(call.floating(0));
  need(call.flag(1));
  const PivotedFactors lu = PivotedFactors::of(batch.by_rows(call.floating(0)));
  if (call.flag(2))
    at::_linalg_check_errors(batch.restored(lu.info), "torch.linalg.lu_factor_ex",
                             call.floating(0).dim() == 2);
  return {batch.restored(lu.factors), batch.restored(lu.pivots), batch.restored(lu.info)};
}

Results unpacked(const MatrixBatch& batch, const PivotedFactors& lu, bool with_factors,
                 bool with_order) {
  const Tensor& both = lu.factors;
  const int64_t rows = both.size(1);
  const int64_t inner = lesser(rows, both.size(2));
  Results results{{}, {}, {}};
  if (with_order)
    results[0] = batch.restored(
        count_up(both, rows).unsqueeze(1).eq(lu.order().unsqueeze(1)).to(at::kDouble));
  if (with_factors) {
    results[1] =
        batch.restored(both.slice(2, 0, inner).tril(-1).add_(identities(both, rows, inner)));
    results[2] = batch.restored(both.slice(1, 0, inner).triu());
  }
  return results;
}

Results unpack_lu(const Call& call) {
  const Tensor& factors = call.floating(0);
  const MatrixBatch batch(factors);
  const int64_t inner = lesser(factors.size(-2), factors.size(-1));
  PivotedFactors lu{batch.by_rows(factors)};
  if (call.flag(3)) {
    Sizes sizes(factors.sizes().slice(0, factors.dim() - 1));
    sizes.back() = inner;
    need(call.tensor(1).scalar_type() == at::kInt &&
         call.tensor(1).sizes() == at::IntArrayRef(sizes));
    lu.pivots = call.tensor(1).reshape({batch.count(), inner});
  }
  Results results = unpacked(batch, lu, call.flag(2), call.flag(3));
  for (Tensor& result : results) {
    if (!result.defined()) result = factors.new_empty({0});
  }
  return results;
}

// PyTorch's gradient formulas expect the factors of the transpose for a contiguous matrix, and
// otherwise of the matrix. So that layout moves no bit, the rewrites make it contiguous first.
Kernel determinant(bool logarithm) {
  return [=](const Call& call) -> Results {
    const Tensor& a = square(call.floating(0));
    need(a.is_contiguous());
    const MatrixBatch batch(a);
    const PivotedFactors lu = PivotedFactors::of(batch.by_rows(a.mT()));
    const Tensor diagonal = lu.factors.diagonal(0, 1, 2);
    const Tensor signs =
        lu.pivots.ne(count_up(a, a.size(-1)).add_(1)).to(at::kDouble).mul_(-2).add_(1);
    Results results{diagonal.mul(signs).prod(1)};
    if (logarithm)
      results = {diagonal.sign().mul_(signs).prod(1).add_(0), diagonal.abs().log_().sum(1)};
    results.append({lu.factors, lu.pivots});
    for (Tensor& result : results) result = batch.restored(result);
    return results;
  };
}

}  // namespace

void add_factorizations(Table& table) {
  table.define_any("linalg_cholesky_ex", factor_cholesky);
  table.define_any("linalg_qr", factor_qr);
  table.define_any("geqrf", [](const Call& call) -> Results {
    const MatrixBatch batch(call.floating(0));
    const Reflectors reflectors = Reflectors::of(batch.by_columns(call.floating(0)));
    return {batch.restored(reflectors.vectors), batch.restored(reflectors.tau)};
  });
  table.define_any("linalg_householder_product", multiply_reflectors);
  table.define_any("ormqr", multiply_by_reflectors);
  table.define_any("linalg_lu_factor_ex", factor_lu);
  table.define_any("linalg_lu", [](const Call& call) {
    const MatrixBatch batch(call.floating(0));
    need(call.flag(1));
    return unpacked(batch, PivotedFactors::of(batch.by_rows(call.floating(0))), true, true);
  });
  table.define_any("lu_unpack", unpack_lu);
  table.define_any("_linalg_det", determinant(false));
  table.define_any("_linalg_slogdet", determinant(true));
  table.rewrite("linalg_det", [](const Call& call) -> Results {
    return {std::get<0>(at::_linalg_det(call.tensor(0).contiguous()))};
  });
  table.rewrite("linalg_slogdet", [](const Call& call) -> Results {
    const auto results = at::_linalg_slogdet(call.tensor(0).contiguous());
    return {std::get<0>(results), std::get<1>(results)};
  });
}

}  // namespace samebits::bridge

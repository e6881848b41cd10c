// Cholesky, LDL, QR and LU factorisation, and determinants.
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/_linalg_det.h>
#include <ATen/ops/_linalg_slogdet.h>

#include "composite/solves.h"
#include "spec/ldl.h"
#include "torch/ops/matrices.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// A failure raises under the name of `checked_op`, if one is given.
Results factor_cholesky(const RealTensor& given, bool upper, const char* checked_op) {
  const MatrixBatch batch(checked_square(given));
  const Tensor factor = batch.by_rows(upper ? Tensor(given) : given.mT()).triu_();
  const Tensor info = factor.new_zeros({batch.count()}, at::kInt);
  composite::factor_cholesky(device(), out<double>(factor), out<int32_t>(info).data);
  if (checked_op != nullptr)
    at::_linalg_check_errors(batch.restored(info), checked_op, given.dim() == 2);
  return {batch.restored(upper ? factor : factor.mT()), batch.restored(info)};
}

Results factor_ldl(const RealTensor& given, bool check_errors) {
  const MatrixBatch batch(checked_square(given));
  const Tensor a = batch.by_columns(given).tril_();
  const Tensor pivots = a.new_zeros({a.size(0), a.size(1)}, at::kInt);
  const Tensor info = a.new_zeros({a.size(0)}, at::kInt);
  for_each(device(), a.size(0), a.size(1) * a.size(1) * a.size(1),
           FactorLdl{out<double>(a), out<int32_t>(pivots), out<int32_t>(info).data});
  if (check_errors) check_all(info.eq(0), "ldl_factor expects matrices that are not singular");
  return {batch.restored(a), batch.restored(pivots), batch.restored(info)};
}

Results factor_qr(const RealTensor& a, std::string_view mode) {
  const MatrixBatch batch(a);
  decline_unless(mode == "reduced" || mode == "complete" || mode == "r",
                 "the mode reduced, complete or r");
  const Reflectors reflectors = Reflectors::of(batch.by_columns(a));
  const int64_t inner = mode == "complete" ? reflectors.vectors.size(1) : reflectors.tau.size(1);
  return {mode == "r" ? a.new_empty({0}) : batch.restored(reflectors.product(inner)),
          batch.restored(reflectors.vectors.slice(1, 0, inner).triu())};
}

Reflectors given_reflectors(const Tensor& vectors, const Tensor& tau, const MatrixBatch& batch) {
  decline_unless(
      tau.dim() == vectors.dim() - 1 && tau.size(-1) <= lesser(vectors.size(-2), vectors.size(-1)),
      "at most one factor for each column");
  decline_unless(tau.sizes().slice(0, tau.dim() - 1) == vectors.sizes().slice(0, tau.dim() - 1),
                 "the same batch of factors");
  return {batch.by_columns(vectors), batch.by_rows(tau.unsqueeze(-2)).squeeze(1)};
}

Results multiply_reflectors(const RealTensor& vectors, const RealTensor& tau) {
  const MatrixBatch batch(vectors);
  decline_unless(vectors.size(-2) >= vectors.size(-1), "at least as many rows as columns");
  return {batch.restored(given_reflectors(vectors, tau, batch).product(vectors.size(-1)))};
}

Results multiply_by_reflectors(const RealTensor& vectors, const RealTensor& tau,
                               const RealTensor& other, bool left, bool transpose) {
  const MatrixBatch batch(vectors);
  const Reflectors reflectors = given_reflectors(vectors, tau, batch);
  const int64_t count = reflectors.tau.size(1);
  decline_unless(other.dim() == vectors.dim() && other.sizes().slice(0, other.dim() - 2) ==
                                                     vectors.sizes().slice(0, other.dim() - 2),
                 "the same batch of matrices");
  const Tensor x = batch.by_columns(left ? Tensor(other) : other.mT());
  decline_unless(x.size(1) == reflectors.vectors.size(1) &&
                     count == lesser(x.size(1), reflectors.vectors.size(2)),
                 "a matrix that fits the reflectors");
  reflectors.reflect(transpose == left ? Reflection::ascending : Reflection::descending, x);
  return {batch.restored(left ? x : x.mT())};
}

Results factor_lu(const RealTensor& a, bool pivot, bool check_errors) {
  const MatrixBatch batch(a);
  decline_unless(pivot, "pivoting");
  const PivotedFactors lu = PivotedFactors::of(batch.by_rows(a));
  if (check_errors)
    at::_linalg_check_errors(batch.restored(lu.info), "torch.linalg.lu_factor_ex", a.dim() == 2);
  return {batch.restored(lu.factors), batch.restored(lu.pivots), batch.restored(lu.info)};
}

Results unpacked(const MatrixBatch& batch, const PivotedFactors& lu, bool with_factors,
                 bool with_order) {
  const Tensor& both = lu.factors;
  const int64_t rows = both.size(1);
  const int64_t inner = lesser(rows, both.size(2));
  Results results{{}, {}, {}};
  if (with_order) {
    const Tensor transposed = both.new_zeros({both.size(0), rows, rows});
    results[0] = batch.restored(transposed.scatter_(2, lu.order().unsqueeze(2), 1).mT());
  }
  if (with_factors) {
    results[1] =
        batch.restored(both.slice(2, 0, inner).tril(-1).add_(identities(both, inner, rows).mT()));
    results[2] = batch.restored(both.slice(1, 0, inner).triu());
  }
  return results;
}

Results unpack_lu(const RealTensor& factors, const Tensor& pivots, bool unpack_data,
                  bool unpack_pivots) {
  const MatrixBatch batch(factors);
  const int64_t inner = lesser(factors.size(-2), factors.size(-1));
  PivotedFactors lu{batch.by_rows(factors)};
  if (unpack_pivots) {
    Sizes sizes(factors.sizes().slice(0, factors.dim() - 1));
    sizes.back() = inner;
    decline_unless(pivots.scalar_type() == at::kInt && pivots.sizes() == at::IntArrayRef(sizes),
                   "an int32 pivot for each step");
    lu.pivots = pivots.reshape({batch.count(), inner});
  }
  Results results = unpacked(batch, lu, unpack_data, unpack_pivots);
  for (Tensor& result : results) {
    if (!result.defined()) result = factors.new_empty({0});
  }
  return results;
}

// PyTorch's gradient formulas expect the factors of the transpose for a contiguous matrix, and
// otherwise of the matrix. So that layout moves no bit, the rewrites make it contiguous first.
Kernel determinant(bool logarithm) {
  return [=](const RealTensor& a) -> Results {
    decline_unless(a.is_contiguous(), "contiguous matrices");
    const MatrixBatch batch(checked_square(a));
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

const OpModule kFactorizationOps([](OpRegistry& registry) {
  registry.define("linalg_cholesky_ex(self, upper, check_errors)",
                  [](const RealTensor& a, bool upper, bool check_errors) {
                    return factor_cholesky(a, upper, check_errors ? "linalg.cholesky_ex" : nullptr);
                  });
  // Only older versions of PyTorch have this op.
  registry.define("cholesky(self, upper)", [](const RealTensor& a, bool upper) {
    return factor_cholesky(a, upper, "cholesky")[0];
  });
  registry.define("linalg_ldl_factor_ex(self, check_errors; hermitian)", factor_ldl);
  registry.define("linalg_qr(A, mode)", factor_qr);
  registry.define("geqrf(self)", [](const RealTensor& a) -> Results {
    const MatrixBatch batch(a);
    const Reflectors reflectors = Reflectors::of(batch.by_columns(a));
    return {batch.restored(reflectors.vectors), batch.restored(reflectors.tau)};
  });
  registry.define("linalg_householder_product(input, tau)", multiply_reflectors);
  registry.define("ormqr(self, input2, input3, left, transpose)", multiply_by_reflectors);
  registry.define("linalg_lu_factor_ex(A, pivot, check_errors)", factor_lu);
  registry.define("linalg_lu(A, pivot)", [](const RealTensor& a, bool pivot) {
    const MatrixBatch batch(a);
    decline_unless(pivot, "pivoting");
    return unpacked(batch, PivotedFactors::of(batch.by_rows(a)), true, true);
  });
  registry.define("lu_unpack(LU_data, LU_pivots, unpack_data, unpack_pivots)", unpack_lu);
  registry.define("_linalg_det(A)", determinant(false));
  registry.define("_linalg_slogdet(A)", determinant(true));
  registry.rewrite("linalg_det(A)",
                   [](const Tensor& a) { return std::get<0>(at::_linalg_det(a.contiguous())); });
  registry.rewrite("linalg_slogdet(A)", [](const Tensor& a) -> Results {
    const auto results = at::_linalg_slogdet(a.contiguous());
    return {std::get<0>(results), std::get<1>(results)};
  });
});

}  // namespace
}  // namespace samebits::bridge

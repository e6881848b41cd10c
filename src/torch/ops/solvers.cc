// Linear systems, inverses and the matrix exponential.
#include <ATen/ops/_linalg_check_errors.h>

#include "spec/ldl.h"
#include "torch/ops/matrices.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

// Solves A X = B, or X A = B. `solve(batch, B or its transpose)` gives X or its transpose.
template <class Solve>
Tensor solve_system(const Tensor& a, const Tensor& b, bool left, Solve solve) {
  const MatrixBatch batch(checked_square(a), b);
  decline_unless(a.size(-1) == b.size(left ? -2 : -1), "a right-hand side that fits the matrix");
  const Tensor x = solve(batch, batch.by_rows(left ? b : b.mT()));
  return batch.restored(left ? x : x.mT());
}

Tensor solve_triangle(const Tensor& a, const Tensor& b, bool upper, bool left, bool unit_diagonal) {
  return solve_system(a, b, left, [&](const MatrixBatch& batch, const Tensor& x) {
    substitute(batch.by_rows(left ? a : a.mT()), x, upper == left, unit_diagonal);
    return x;
  });
}

Results solve_triangle_with_copy(const RealTensor& b, const RealTensor& a, bool upper,
                                 bool transposed, bool unit_diagonal) {
  const MatrixBatch batch(checked_square(a), b);
  return {
      solve_triangle(transposed ? a.mT() : Tensor(a), b, upper != transposed, true, unit_diagonal),
      batch.restored(batch.by_rows(a))};
}

Tensor solve_with_cholesky(const Tensor& factor, const Tensor& b, bool upper) {
  return solve_system(factor, b, true, [&](const MatrixBatch& batch, const Tensor& x) {
    const Tensor lower = batch.by_rows(upper ? factor.mT() : factor);
    substitute(lower, x, false);
    substitute(lower.mT(), x, true);
    return x;
  });
}

Results invert_cholesky(const RealTensor& given, bool upper) {
  const Tensor& factor = checked_square(given);
  check_all(factor.diagonal(0, -2, -1).ne(0),
            "cholesky_inverse expects a factor that is not singular");
  const Tensor identity = factor.new_ones({factor.size(-1)}).diag();
  const Tensor inverse = solve_with_cholesky(factor, identity, upper);
  // Rounding would leave it slightly asymmetric.
  return {inverse.tril().add_(inverse.tril(-1).mT())};
}

// The result has the type of the factors.
Tensor solve_with_lu(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool left,
                     bool adjoint) {
  decline_unless(pivots.scalar_type() == at::kInt && factors.dim() >= 2 &&
                     pivots.sizes() == factors.sizes().slice(0, factors.dim() - 1),
                 "int32 pivots that fit the factors");
  return solve_system(factors, b, left, [&](const MatrixBatch& batch, const Tensor& x) {
    const PivotedFactors lu{batch.by_rows(factors),
                            batch.by_rows(pivots.unsqueeze(-2)).squeeze(1).to(at::kLong)};
    return lu.solve(x, adjoint == left);
  });
}

Tensor solve_with_ldl(const RealTensor& factors, const Tensor& given_pivots, const RealTensor& b) {
  decline_unless(at::isIntegralType(given_pivots.scalar_type(), false) && factors.dim() >= 2 &&
                     given_pivots.sizes() == factors.sizes().slice(0, factors.dim() - 1),
                 "integer pivots that fit the factors");
  return solve_system(factors, b, true, [&](const MatrixBatch& batch, const Tensor& x) {
    const Tensor pivots = batch.by_rows(given_pivots.unsqueeze(-2)).squeeze(1).to(at::kLong);
    check_index_range(pivots.abs(), 1, x.size(1) + 1);
    const Tensor ld = batch.by_columns(factors);
    const SolveLdl body{in<double>(ld), in<int64_t>(pivots), out<double>(x), x.is_cpu() ? 64 : 1};
    for_each(device(), x.size(0) * body.strips(), x.size(1) * x.size(1) * body.strip / 4, body);
    return x;
  });
}

Results solve_general(const RealTensor& given_a, const RealTensor& given_b, bool left,
                      bool check_errors) {
  const Tensor& a = checked_square(given_a);
  const Tensor& b = given_b;
  const bool vectors = b.dim() == 1 || b.sizes() == a.sizes().slice(0, a.dim() - 1);
  decline_unless(!vectors || left, "left=True for a vector");
  const MatrixBatch batch(a);
  const PivotedFactors lu = PivotedFactors::of(batch.by_rows(a));
  const Tensor pivots = batch.restored(lu.pivots);
  const Tensor x =
      solve_with_lu(lu.factors.view(a.sizes()), pivots, vectors ? b.unsqueeze(-1) : b, left, false);
  if (check_errors)
    at::_linalg_check_errors(batch.restored(lu.info), "torch.linalg.solve_ex", a.dim() == 2);
  return {(vectors ? x.squeeze_(-1) : x).to(a.scalar_type()), batch.restored(lu.factors), pivots,
          batch.restored(lu.info)};
}

Results invert(const RealTensor& given, bool check_errors) {
  const Tensor& a = checked_square(given);
  const MatrixBatch batch(a);
  const PivotedFactors lu = PivotedFactors::of(batch.by_rows(a));
  if (check_errors)
    at::_linalg_check_errors(batch.restored(lu.info), "linalg.inv_ex", a.dim() == 2);
  return {batch.restored(lu.solve(identities(lu.factors, a.size(-1), a.size(-1)).mT())),
          batch.restored(lu.info)};
}

// Each matrix is halved until its 1-norm is below 1, where 18 terms of the series suffice, and the
// result squared as often. The host waits for that number, as it does in PyTorch.
Results exponentiate(const RealTensor& given) {
  const MatrixBatch batch(checked_square(given));
  const Tensor a = batch.by_rows(given);
  if (a.numel() == 0) return {batch.restored(a)};
  const Tensor halvings =
      compute(Function::exponent_of, {a.abs().sum(1, true).amax(2, true)}).clamp_min_(0);
  compute(Function::ldexp, {a, halvings.neg()}, a);
  const Tensor identity = identities(a, a.size(1), a.size(1));
  Tensor result = identity;
  for (int term = 18; term > 0; --term) result = identity.baddbmm(a, result, 1, 1.0 / term);
  for (int64_t step = 0, steps = halvings.max().item<int64_t>(); step < steps; ++step) {
    result = result.bmm(result).where(halvings.gt(step), result);
  }
  return {batch.restored(result).contiguous()};
}

const OpModule kSolverOps([](OpRegistry& registry) {
  registry.define(
      "linalg_solve_triangular(self, B, upper, left, unitriangular)",
      [](const RealTensor& a, const RealTensor& b, bool upper, bool left, bool unit_diagonal) {
        return solve_triangle(a, b, upper, left, unit_diagonal);
      });
  registry.define("triangular_solve(self, A, upper, transpose, unitriangular)",
                  solve_triangle_with_copy);
  registry.define("_cholesky_solve_helper(self, A, upper)",
                  [](const RealTensor& b, const RealTensor& factor, bool upper) {
                    return solve_with_cholesky(factor, b, upper);
                  });
  registry.define("cholesky_inverse(self, upper)", invert_cholesky);
  registry.define(
      "linalg_lu_solve(LU, pivots, B, left, adjoint)",
      [](const RealTensor& factors, const Tensor& pivots, const RealTensor& b, bool left,
         bool adjoint) { return solve_with_lu(factors, pivots, b, left, adjoint); });
  registry.define("linalg_ldl_solve(LD, pivots, B; hermitian)", solve_with_ldl);
  registry.define("_linalg_solve_ex(A, B, left, check_errors)", solve_general);
  registry.define("linalg_inv_ex(A, check_errors)", invert);
  registry.define_floating("linalg_matrix_exp(self)", exponentiate);
});

}  // namespace
}  // namespace samebits::bridge

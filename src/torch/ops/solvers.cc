// Linear systems, inverses and the matrix exponential.
#include <ATen/ops/_linalg_check_errors.h>

#include "torch/ops/matrices.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// Solves A X = B, or X A = B. `solve(batch, B or its transpose)` gives X or its transpose.
template <class Solve>
Tensor solve_system(const Tensor& a, const Tensor& b, bool left, Solve solve) {
  const MatrixBatch batch(square(a), b);
  need(a.size(-1) == b.size(left ? -2 : -1));
  const Tensor x = solve(batch, batch.by_columns(left ? b : b.mT()));
  return batch.restored(left ? x : x.mT());
}

Tensor solve_triangle(const Tensor& a, const Tensor& b, bool upper, bool left, bool unit_diagonal) {
  return solve_system(a, b, left, [&](const MatrixBatch& batch, const Tensor& x) {
    substitute(batch.by_rows(left ? a : a.mT()), x, upper == left, unit_diagonal);
    return x;
  });
}

Results solve_triangle_with_copy(const Call& call) {
  const Tensor& a = square(call.floating(1));
  const MatrixBatch batch(a, call.floating(0));
  const bool transposed = call.flag(3);
  return {solve_triangle(transposed ? a.mT() : a, call.floating(0), call.flag(2) != transposed,
                         true, call.flag(4)),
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

Results invert_cholesky(const Call& call) {
  const Tensor& factor = square(call.floating(0));
  need_all(factor.diagonal(0, -2, -1).ne(0),
           "cholesky_inverse expects a factor that is not singular");
  const Tensor identity = factor.new_ones({factor.size(-1)}).diag();
  const Tensor inverse = solve_with_cholesky(factor, identity, call.flag(1));
  // Rounding would leave it slightly asymmetric.
  return {inverse.tril().add_(inverse.tril(-1).mT())};
}

// The result has the type of the factors.
Tensor solve_with_lu(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool left,
                     bool adjoint) {
  need(pivots.scalar_type() == at::kInt && factors.dim() >= 2 &&
       pivots.sizes() == factors.sizes().slice(0, factors.dim() - 1));
  return solve_system(factors, b, left, [&](const MatrixBatch& batch, const Tensor& x) {
    const PivotedFactors lu{batch.by_rows(factors),
                            batch.by_rows(pivots.unsqueeze(-2)).squeeze(1).to(at::kLong)};
    return lu.solve(x, adjoint == left);
  });
}

Results solve_general(const Call& call) {
  const Tensor& a = square(call.floating(0));
  const Tensor& b = call.floating(1);
  const bool vectors = b.dim() == 1 || b.sizes() == a.sizes().slice(0, a.dim() - 1);
  need(!vectors || call.flag(2));
  const MatrixBatch batch(a);
  const PivotedFactors lu = PivotedFactors::of(batch.by_rows(a));
  const Tensor pivots = batch.restored(lu.pivots);
  const Tensor x = solve_with_lu(lu.factors.view(a.sizes()), pivots, vectors ? b.unsqueeze(-1) : b,
                                 call.flag(2), false);
  if (call.flag(3))
    at::_linalg_check_errors(batch.restored(lu.info), "torch.linalg.solve_ex", a.dim() == 2);
  return {(vectors ? x.squeeze_(-1) : x).to(a.scalar_type()), batch.restored(lu.factors), pivots,
          batch.restored(lu.info)};
}

Results invert(const Call& call) {
  const Tensor& a = square(call.floating(0));
  const MatrixBatch batch(a);
  const PivotedFactors lu = PivotedFactors::of(batch.by_rows(a));
  if (call.flag(1))
    at::_linalg_check_errors(batch.restored(lu.info), "linalg.inv_ex", a.dim() == 2);
  return {batch.restored(lu.solve(identities(lu.factors, a.size(-1), a.size(-1)))),
          batch.restored(lu.info)};
}

// Each matrix is halved until its 1-norm is below 1, where 18 terms of the series suffice, and the
// result squared as often. The host waits for that number, as it does in PyTorch.
Results exponentiate(const Call& call) {
  const MatrixBatch batch(square(call.floating(0)));
  const Tensor a = batch.by_rows(call.floating(0));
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

}  // namespace

void add_solvers(Table& table) {
  table.define_any("linalg_solve_triangular", [](const Call& call) -> Results {
    return {solve_triangle(call.floating(0), call.floating(1), call.flag(2), call.flag(3),
                           call.flag(4))};
  });
  table.define_any("triangular_solve", solve_triangle_with_copy);
  table.define_any("_cholesky_solve_helper", [](const Call& call) -> Results {
    return {solve_with_cholesky(call.floating(1), call.floating(0), call.flag(2))};
  });
  table.define_any("cholesky_inverse", invert_cholesky);
  table.define_any("linalg_lu_solve", [](const Call& call) -> Results {
    return {solve_with_lu(call.floating(0), call.tensor(1), call.floating(2), call.flag(3),
                          call.flag(4))};
  });
  table.define_any("_linalg_solve_ex", solve_general);
  table.define_any("linalg_inv_ex", invert);
  table.define_floating("linalg_matrix_exp", exponentiate);
}

}  // namespace samebits::bridge

// Singular values and symmetric eigenvalues, by Jacobi's method.
#include "spec/jacobi.h"
#include "torch/kernels/matrices.h"
#include "torch/pointwise.h"
#include "torch/table.h"

namespace samebits::bridge {
namespace {

// Brings each matrix's largest element near 1, and returns the exponents as [matrix, 1, 1].
Tensor scale_down(const Tensor& a) {
  if (a.numel() == 0) return a.new_zeros({a.size(0), 1, 1});
  const Tensor largest = a.abs().amax({1, 2}, true);
  need(largest.lt(HUGE_VAL).all().item<bool>());
  Tensor exponents = compute(Function::exponent_of, {largest});
  compute(Function::ldexp, {a, exponents.neg()}, a);
  return exponents;
}

// Rotates a's columns until they are orthogonal, and returns the product of the rotations. The host
// waits after each sweep, as it does for PyTorch's GPU solvers.
Tensor orthogonalize_columns(const Tensor& a) {
  constexpr int kMostSweeps = 100;
  Tensor rotations = identities(a, a.size(2), a.size(2));
  if (a.numel() == 0) return rotations;
  JacobiRound body{out<double>(a), out<double>(rotations), nullptr, 0};
  const Tensor turned = allocate_as(a, {a.size(0) * body.pairs()}, at::kInt);
  body.has_turned = out<int32_t>(turned).data;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    turned.zero_();
    for (body.round = 0; body.round < body.rounds(); ++body.round)
      for_each(device(), turned.numel(), 16 * a.size(1), body);
    if (!turned.any().item<bool>()) return rotations;
  }
  throw Declined{};
}

Tensor columns_in_order(const Tensor& x, const Tensor& order) {
  return x.mT().gather(1, order.unsqueeze(2).expand({-1, -1, x.size(1)})).mT();
}

Results singular_values(const Call& call) {
  const Tensor& given = call.floating(0);
  const MatrixBatch batch(given);
  need(call.is_none(3) || !given.is_cpu());
  const bool wide = given.size(-2) < given.size(-1);
  const Tensor a = batch.by_columns(wide ? given.mT() : given);
  const Tensor exponents = scale_down(a);
  const Tensor rotations = orthogonalize_columns(a);
  const auto [lengths, order] = a.square().sum(1).sqrt_().sort(true, 1, true);
  const Tensor values = batch.restored(compute(Function::ldexp, {lengths, exponents.squeeze(2)}));
  if (!call.flag(2)) return {given.new_empty({0}), values, given.new_empty({0})};
  // A QR factorisation normalises the columns, and completes them where the rank falls short.
  const Reflectors reflectors = Reflectors::of(columns_in_order(a, order));
  const Tensor left = reflectors.product(a.size(call.flag(1) ? 1 : 2));
  left.slice(2, 0, a.size(2))
      .mul_(compute(Function::with_sign, {1.0, reflectors.vectors.diagonal(0, 1, 2).unsqueeze(1)}));
  const Tensor right = columns_in_order(rotations, order);
  return {batch.restored(wide ? right : left), values, batch.restored((wide ? left : right).mT())};
}

Results symmetric_eigenvalues(const Call& call) {
  const Tensor& given = square(call.floating(0));
  const MatrixBatch batch(given);
  const bool upper = call.text(1) == "U" || call.text(1) == "u";
  need(upper || call.text(1) == "L" || call.text(1) == "l");
  const Tensor lower = batch.by_rows(upper ? given.mT() : given).tril_();
  const Tensor a = lower.add(lower.tril(-1).mT());
  const Tensor exponents = scale_down(a);
  // Once every eigenvalue is shifted above zero, the singular vectors are the eigenvectors.
  const Tensor shifted = a.clone().mT();
  shifted.diagonal(0, 1, 2).add_(a.square().sum({1, 2}).sqrt_().mul_(2).unsqueeze(1));
  const Tensor vectors = orthogonalize_columns(shifted);
  const auto [values, order] = a.bmm(vectors).mul_(vectors).sum(1).sort(true, 1, false);
  return {batch.restored(compute(Function::ldexp, {values, exponents.squeeze(2)})),
          call.flag(2) ? batch.restored(columns_in_order(vectors, order)) : given.new_empty({0})};
}

}  // namespace

void add_spectra(Table& table) {
  table.define_any("_linalg_svd", singular_values);
  table.define_any("_linalg_eigh", symmetric_eigenvalues);
}

}  // namespace samebits::bridge

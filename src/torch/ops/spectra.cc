// Singular values and symmetric eigenvalues, by Jacobi's method, and functions of them. Numerics 2
// first tries the QR iteration (spec/spectra.h).
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_svd.h>

#include "composite/factorizations.h"
#include "spec/spectra.h"
#include "torch/ops/matrices.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

// Brings each matrix's largest element near 1, and returns the exponents as [matrix, 1, 1].
Tensor scale_down(const Tensor& a) {
  if (a.numel() == 0) return a.new_zeros({a.size(0), 1, 1});
  const Tensor largest = a.abs().amax({1, 2}, true);
  decline_unless(largest.lt(HUGE_VAL).all().item<bool>(), "finite matrices");
  Tensor exponents = compute(Function::exponent_of, {largest});
  compute(Function::ldexp, {a, exponents.neg()}, a);
  return exponents;
}

// Plays rounds until a sweep turns nothing, and returns the product of the rotations. The host
// waits after each sweep, as it does for PyTorch's GPU solvers.
Tensor sweep_until_still(const Tensor& a, c10::function_ref<void(const Tournament&)> play) {
  constexpr int kMostSweeps = 100;
  Tensor rotations = identities(a, a.size(2), a.size(2));
  if (a.numel() == 0) return rotations;
  Tournament tournament{out<double>(a), out<double>(rotations), nullptr, 0};
  const Tensor turned = allocate_as(a, {a.size(0) * tournament.pairs()}, at::kInt);
  tournament.has_turned = out<int32_t>(turned).data;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    turned.zero_();
    for (tournament.round = 0; tournament.round < tournament.rounds(); ++tournament.round) {
      play(tournament);
    }
    if (!turned.any().item<bool>()) return rotations;
  }
  decline("a matrix on which Jacobi's method converges");
}

Tensor orthogonalize_columns(const Tensor& a) {
  return sweep_until_still(a, [](const Tournament& round) { composite::play(device(), {round}); });
}

Tensor diagonalize(const Tensor& a) {
  const Scratch<Rotation> chosen(device(), a.size(0) * ceil_div(a.size(2), 2));
  return sweep_until_still(a, [&](const Tournament& round) {
    const int64_t pairs = a.size(0) * round.pairs();
    for_each(device(), pairs, 8 * a.size(1), ChooseRotations{round, chosen.data});
    for_each(device(), pairs * round.pairs(), 32, RotateBothSides{round, chosen.data});
  });
}

// Whether each scaled matrix has a line along `dim` whose elements are all below `limit`, and not
// all zero.
Tensor has_small_line(const Tensor& a, int dim, double limit) {
  const Tensor largest = a.abs().amax(dim);
  return largest.gt(0).logical_and_(largest.lt(limit)).any(1);
}

Tensor columns_in_order(const Tensor& x, const Tensor& order) {
  return x.mT().gather(1, order.unsqueeze(2).expand({-1, -1, x.size(1)})).mT();
}

// Rotations take a very short column for rounding errors. So a matrix that was given rows or
// columns that short is scaled up, as far as products of its squares allow.
// False means that none was.
bool lift_steep_matrices(const Tensor& a, const Tensor& exponents) {
  constexpr double kShort = 0x1p-100;
  if (a.numel() == 0 || !a.abs().lt(kShort).any().item<bool>()) return false;
  const Tensor steep = has_small_line(a, 1, kShort).logical_or_(has_small_line(a, 2, kShort));
  const Tensor lift = steep.to(at::kDouble).mul_(220).view(exponents.sizes());
  compute(Function::ldexp, {a, lift}, a);
  exponents.sub_(lift);
  return true;
}

// A column of a lifted matrix is scaled by itself, so that its squares do not underflow.
Tensor column_lengths(const Tensor& a, bool may_be_lifted) {
  if (!may_be_lifted) return a.square().sum(1).sqrt_();
  const Tensor largest = a.abs().amax(1, true);
  const Tensor shifts =
      compute(Function::exponent_of, {largest}).mul_(largest.amax(2, true).gt(0x1p100));
  const Tensor lengths = compute(Function::ldexp, {a, shifts.neg()}).square_().sum(1).sqrt_();
  return compute(Function::ldexp, {lengths, shifts.squeeze(1)});
}

Results singular_values(const RealTensor& input, bool full_matrices, bool compute_uv,
                        std::optional<std::string_view> driver) {
  const Tensor& given = input;
  const MatrixBatch batch(given);
  decline_unless(!driver.has_value() || !given.is_cpu(), "no driver on the CPU");
  const bool wide = given.size(-2) < given.size(-1);
  const Tensor a = batch.by_columns(wide ? given.mT() : given);
  const Tensor exponents = scale_down(a);
  const bool may_be_lifted = lift_steep_matrices(a, exponents);
  const Tensor rotations = orthogonalize_columns(a);
  const auto [lengths, order] = column_lengths(a, may_be_lifted).sort(true, 1, true);
  const Tensor values = batch.restored(compute(Function::ldexp, {lengths, exponents.squeeze(2)}));
  if (!compute_uv) return {given.new_empty({0}), values, given.new_empty({0})};
  // A QR factorisation normalises the columns, and completes them where the rank falls short.
  const Reflectors reflectors = Reflectors::of(columns_in_order(a, order));
  const Tensor left = reflectors.product(a.size(full_matrices ? 1 : 2));
  left.slice(2, 0, a.size(2))
      .mul_(compute(Function::with_sign, {1.0, reflectors.vectors.diagonal(0, 1, 2).unsqueeze(1)}));
  const Tensor right = columns_in_order(rotations, order);
  return {batch.restored(wide ? right : left), values, batch.restored((wide ? left : right).mT())};
}

// Whether each matrix's eigenvectors leave more off the diagonal than `tolerance`, measured by the
// elements that those vectors meet and not by the largest.
Tensor is_unresolved(const Tensor& a, const Tensor& vectors, double tolerance) {
  const Tensor coupling = vectors.mT().bmm(a.bmm(vectors)).abs_();
  coupling.diagonal(0, 1, 2).zero_();
  const Tensor scales = a.abs().bmm(vectors.abs()).mul_(vectors.abs()).sum(1, true);
  const Tensor roots = scales.mul(std::sqrt(tolerance)).sqrt_();
  const Tensor moves_vectors = coupling.gt(scales.maximum(scales.mT()).mul_(tolerance));
  const Tensor moves_values = coupling.gt(roots.mul(roots.mT()));
  return moves_vectors.logical_or(moves_values).flatten(1).any(1);
}

// The shift rounds away what lies far below a matrix's norm. Where that has spoilt the results for
// a graded matrix, two-sided rotations replace them.
void resolve_graded_matrices(const Tensor& a, const Tensor& values, const Tensor& vectors,
                             double tolerance) {
  if (a.numel() == 0) return;
  const Tensor graded = has_small_line(a, 2, 0x1p-8);
  if (!graded.any().item<bool>()) return;
  const Tensor spoilt =
      is_unresolved(a, vectors, tolerance).logical_and_(graded).nonzero().squeeze(1);
  if (spoilt.numel() == 0) return;
  const Tensor diagonalized = a.index_select(0, spoilt);
  vectors.index_copy_(0, spoilt, diagonalize(diagonalized));
  values.index_copy_(0, spoilt, diagonalized.diagonal(0, 1, 2));
}

bool is_upper(std::string_view triangle) {
  const bool upper = triangle == "U" || triangle == "u";
  decline_unless(upper || triangle == "L" || triangle == "l", "UPLO of L or U");
  return upper;
}

Results symmetric_eigenvalues(const RealTensor& input, std::string_view triangle,
                              bool with_vectors) {
  const Tensor& given = checked_square(input);
  const MatrixBatch batch(given);
  const Tensor lower = batch.by_rows(is_upper(triangle) ? given.mT() : given).tril_();
  const Tensor a = lower.add(lower.tril(-1).mT());
  const Tensor exponents = scale_down(a);
  // Once every eigenvalue is shifted above zero, the singular vectors are the eigenvectors.
  const Tensor shifted = a.clone().mT();
  shifted.diagonal(0, 1, 2).add_(a.square().sum({1, 2}).sqrt_().mul_(2).unsqueeze(1));
  const Tensor vectors = orthogonalize_columns(shifted);
  const Tensor unsorted = a.bmm(vectors).mul_(vectors).sum(1);
  resolve_graded_matrices(a, unsorted, vectors,
                          given.scalar_type() == at::kFloat ? 0x1p-20 : 0x1p-33);
  const auto [values, order] = unsorted.sort(true, 1, false);
  return {batch.restored(compute(Function::ldexp, {values, exponents.squeeze(2)})),
          with_vectors ? batch.restored(columns_in_order(vectors, order)) : given.new_empty({0})};
}

// The QR iteration over a batch, on the CPU wherever the matrices are.
class QrIteration {
 public:
  // `read` is `given` or its transpose.
  QrIteration(const Tensor& given, const Tensor& read)
      : given_(given),
        batch_(given),
        a_(batch_.by_columns(read).cpu()),
        values_(allocate(a_, {a_.size(0), a_.size(2)})),
        status_(a_.size(0)) {}

  Tensor new_matrices(int64_t rows, int64_t columns) const {
    return allocate(a_, {a_.size(0), columns, rows}).mT();
  }

  template <class Args, class... Vectors>
  void run(const Vectors&... vectors) {
    const DeviceScope host(c10::kCPU);
    const double least_share = given_.scalar_type() == at::kFloat ? 0x1p-28 : 0x1p-20;
    device().try_run(Args{{in<double>(a_), out<double>(values_), least_share, status_.data()},
                          out<double>(vectors)...});
    decline_unless(std::ranges::count(status_, SpectrumStatus::not_finite) == 0, "finite matrices");
  }

  const Tensor& values() const { return values_; }

  // As the op returns it. An undefined result is empty.
  Tensor restored(const Tensor& result) const {
    return result.defined() ? batch_.restored(result.to(given_.device())) : given_.new_empty({0});
  }

  // Replaces the results for the matrices that need it with those of `jacobi`.
  void mend(const Results& results, c10::function_ref<Results(const Tensor&)> jacobi) const {
    std::vector<int64_t> unsolved;
    for (int64_t m = 0; m < std::ssize(status_); ++m) {
      if (status_[m] == SpectrumStatus::needs_jacobi) unsolved.push_back(m);
    }
    if (unsolved.empty()) return;
    const auto as_batch = [&](const Tensor& x) {
      return given_.dim() == 2 ? x.unsqueeze(0) : x.flatten(0, given_.dim() - 3);
    };
    const Tensor which = upload(given_, unsolved);
    const Results mended = jacobi(as_batch(given_).index_select(0, which));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (mended[i].numel() > 0) as_batch(results[i]).index_copy_(0, which, mended[i]);
    }
  }

 private:
  const Tensor& given_;
  MatrixBatch batch_;
  Tensor a_, values_;
  std::vector<SpectrumStatus> status_;
};

Results singular_values_by_qr(const RealTensor& input, bool full_matrices, bool compute_uv,
                              std::optional<std::string_view> driver) {
  const auto jacobi = [&](const Tensor& a) {
    return singular_values({a}, full_matrices, compute_uv, driver);
  };
  const Tensor& given = input;
  if (given.dim() < 2 || given.numel() == 0 || (driver.has_value() && given.is_cpu())) {
    return jacobi(given);
  }
  const bool wide = given.size(-2) < given.size(-1);
  const auto [order, rows] = std::minmax({given.size(-2), given.size(-1)});
  QrIteration qr(given, wide ? given.mT() : given);
  Tensor left = compute_uv ? qr.new_matrices(rows, full_matrices ? rows : order) : Tensor();
  Tensor right = compute_uv ? qr.new_matrices(order, order) : Tensor();
  qr.run<SvdArgs>(left, right);
  if (wide) std::swap(left, right);
  Results results{qr.restored(left), qr.restored(qr.values()),
                  qr.restored(compute_uv ? right.mT() : right)};
  qr.mend(results, jacobi);
  return results;
}

Results symmetric_eigenvalues_by_qr(const RealTensor& input, std::string_view triangle,
                                    bool with_vectors) {
  const auto jacobi = [&](const Tensor& a) {
    return symmetric_eigenvalues({a}, triangle, with_vectors);
  };
  const Tensor& given = checked_square(input);
  if (given.numel() == 0) return jacobi(given);
  QrIteration qr(given, is_upper(triangle) ? given.mT() : given);
  const Tensor vectors = with_vectors ? qr.new_matrices(given.size(-1), given.size(-1)) : Tensor();
  qr.run<EigenArgs>(vectors);
  Results results{qr.restored(qr.values()), qr.restored(vectors)};
  qr.mend(results, jacobi);
  return results;
}

// V diag(values) V^T, made exactly symmetric.
Tensor with_eigenvalues(const Tensor& vectors, const Tensor& values) {
  const Tensor product = vectors.mul(values.unsqueeze(1)).bmm(vectors.mT());
  return product.tril().add_(product.tril(-1).mT());
}

// As in PyTorch, a negative eigenvalue counts as 0.
Tensor symmetric_root(const RealTensor& a) {
  const MatrixBatch batch(checked_square(a));
  const auto [values, vectors] = at::linalg_eigh(batch.by_rows(a));
  return batch.restored(with_eigenvalues(vectors, values.clamp_min(0).sqrt_())).contiguous();
}

Results polar_factors(const RealTensor& a) {
  const MatrixBatch batch(a);
  decline_unless(a.size(-2) >= a.size(-1), "at least as many rows as columns");
  const auto [u, values, vh] = at::linalg_svd(batch.by_rows(a), /*full_matrices=*/false);
  return {batch.restored(u.bmm(vh)).contiguous(),
          batch.restored(with_eigenvalues(vh.mT(), values)).contiguous()};
}

const OpModule kSpectralOps([](OpRegistry& registry) {
  registry.define("_linalg_svd(A, full_matrices, compute_uv, driver)", singular_values);
  registry.revise("_linalg_svd", singular_values_by_qr);
  registry.define("_linalg_eigh(A, UPLO, compute_v)", symmetric_eigenvalues);
  registry.revise("_linalg_eigh", symmetric_eigenvalues_by_qr);
  registry.define("linalg_matrix_sqrth(self)", symmetric_root);
  registry.define("linalg_polar(A)", polar_factors);
});

}  // namespace
}  // namespace samebits::bridge

// Least squares. One method serves every driver, which only chooses the results that come back.
//
// A QR factorisation leaves a square, triangular system. It is solved by substitution if its rank
// is surely full, and otherwise through its singular values.
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/linalg_svdvals.h>

#include <cfloat>

#include "torch/ops/matrices.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// All in the float64 form.
class LeastSquares {
 public:
  // `a` is tall, and stands for its transpose if `is_wide`. `b` has contiguous columns.
  LeastSquares(const Tensor& a, bool is_wide, Tensor b)
      : qr_(Reflectors::of(a)), is_wide_(is_wide), order_(a.size(2)), b_(std::move(b)) {
    const Tensor r = qr_.vectors.slice(1, 0, order_).triu();
    triangle_ = is_wide ? r.mT() : r;
    if (!is_wide) qr_.reflect(Reflection::ascending, b_);
    y_ = b_.slice(1, 0, order_).clone();
    substitute(triangle_, y_, !is_wide);
    ranks_ = a.new_full({a.size(0)}, order_, at::kLong);
  }

  // Whether each matrix's smallest singular value may be as small as `rcond` times its largest.
  Tensor may_lack_rank(double rcond) const {
    if (order_ == 0) return ranks_.ne(0);
    const Tensor scaled = triangle_.div(triangle_.abs().amax({1, 2}, true));
    const Tensor inverse = identities(scaled, order_, order_);
    substitute(is_wide_ ? scaled : scaled.mT(), inverse, /*upper=*/false);
    const Tensor condition = scaled.square().sum({1, 2}).mul_(inverse.square().sum({1, 2})).sqrt_();
    return condition.mul_(rcond).lt(1).logical_not_();
  }

  Tensor is_singular() const { return triangle_.diagonal(0, 1, 2).eq(0).any(1); }

  // Solves the chosen systems again, without the singular values up to `rcond` times the largest.
  void truncate(const Tensor& chosen, double rcond) {
    const Tensor finite = triangle_.isfinite().flatten(1).all(1);
    const Tensor which = chosen.logical_and(finite).nonzero().squeeze(1);
    if (which.numel() == 0) return;
    const auto [u, values, vh] = at::linalg_svd(triangle_.index_select(0, which));
    const Tensor kept = values.gt(values.slice(1, 0, 1).mul(rcond));
    const Tensor along = u.mT().bmm(b_.slice(1, 0, order_).index_select(0, which));
    y_.index_copy_(0, which,
                   vh.mT().bmm(along.div_(values.unsqueeze(2)).where(kept.unsqueeze(2), 0)));
    ranks_.index_copy_(0, which, kept.sum(1));
  }

  Tensor solution() const {
    if (!is_wide_) return y_;
    Tensor x = y_.new_zeros({y_.size(0), y_.size(2), qr_.vectors.size(1)}).mT();
    x.slice(1, 0, order_).copy_(y_);
    qr_.reflect(Reflection::descending, x);
    return x;
  }

  Tensor residuals() const { return b_.slice(1, order_).square().sum(1); }
  Tensor singular_values() const { return at::linalg_svdvals(triangle_); }
  const Tensor& ranks() const { return ranks_; }
  bool has_full_rank() const { return ranks_.eq(order_).all().item<bool>(); }

 private:
  Reflectors qr_;
  bool is_wide_;
  int64_t order_;
  Tensor b_;  // times Q's transpose, for a tall matrix
  Tensor triangle_, y_, ranks_;
};

// Results that depend on `a` alone do not repeat where it was broadcast.
Tensor once_for_each(const Tensor& a, Tensor result) {
  for (int64_t d = 0; d < a.dim() - 2; ++d) result = result.slice(d, 0, a.size(d));
  return result.clone(at::MemoryFormat::Contiguous);
}

Results solve_least_squares(const RealTensor& a, const RealTensor& given_b,
                            std::optional<double> given_rcond,
                            std::optional<std::string_view> given_driver) {
  const std::string_view driver = given_driver.value_or(a.is_cpu() ? "gelsy" : "gels");
  const bool gives_values = driver == "gelsd" || driver == "gelss";
  decline_unless(driver == "gels" || (a.is_cpu() && (gives_values || driver == "gelsy")),
                 "a driver that PyTorch has");
  decline_unless(a.dim() >= 2, "matrices");
  const bool is_vector = given_b.dim() == 1 || given_b.sizes() == a.sizes().slice(0, a.dim() - 1);
  const Tensor b = is_vector ? given_b.unsqueeze(-1) : Tensor(given_b);
  decline_unless(b.dim() == a.dim() && b.size(-2) == a.size(-2),
                 "a right-hand side that fits the matrix");
  const MatrixBatch batch(a, b);
  const int64_t rows = a.size(-2);
  const int64_t columns = a.size(-1);
  const double epsilon = a.scalar_type() == at::kFloat ? FLT_EPSILON : DBL_EPSILON;
  double rcond = given_rcond.value_or(epsilon * static_cast<double>(std::max(rows, columns)));
  if (rcond < 0) rcond = epsilon;
  LeastSquares system(batch.by_columns(rows < columns ? a.mT() : Tensor(a)), rows < columns,
                      batch.by_columns(b));
  // A GPU's default driver gives the CPU's bits, and so truncates too.
  system.truncate(given_driver == "gels" ? system.is_singular() : system.may_lack_rank(rcond),
                  rcond);
  const Tensor x = system.solution();
  const bool gives_residuals =
      rows > columns && (driver == "gels" || (gives_values && system.has_full_rank()));
  return {
      batch.restored(is_vector ? x.squeeze(2) : x),
      gives_residuals ? batch.restored(system.residuals()) : a.new_empty({0}),
      driver == "gels" ? a.new_empty({0}, at::kLong)
                       : once_for_each(a, batch.restored(system.ranks())),
      gives_values ? once_for_each(a, batch.restored(system.singular_values())) : a.new_empty({0})};
}

const OpModule kLeastSquaresOps([](OpRegistry& registry) {
  registry.define("linalg_lstsq(self, b, rcond, driver)", solve_least_squares);
});

}  // namespace
}  // namespace samebits::bridge

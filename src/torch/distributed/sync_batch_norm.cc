// The steps of SyncBatchNorm between its collectives. PyTorch has them only for CUDA.
#include <ATen/ops/var_mean.h>
#include <ATen/ops/where.h>

#include "torch/distributed/tree.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// A [sample, channel, ...] tensor, and the values that go with each of its channels.
class Channels {
 public:
  explicit Channels(const Tensor& input) : input_(input) {
    need(input.dim() >= 2 && input.is_floating_point());
    for (std::int64_t d = 0; d < input.dim(); ++d) {
      if (d != 1) other_dims_.push_back(d);
      shape_.push_back(d == 1 ? input.size(1) : 1);
    }
  }

  std::int64_t count() const { return input_.size(1); }
  at::ScalarType wide() const { return wide_type(input_.scalar_type()); }
  at::IntArrayRef other_dims() const { return other_dims_; }

  Tensor like_input(const Call& call, int i) const {
    need(call.tensor(i).sizes() == input_.sizes());
    return call.tensor(i).to(wide());
  }

  // Argument `i`, shaped to broadcast.
  Tensor values(const Call& call, int i) const {
    need(!call.is_none(i) && call.tensor(i).numel() == count());
    return call.tensor(i).to(wide()).reshape(shape_);
  }

  Argument values_or(const Call& call, int i, double absent) const {
    return call.is_none(i) ? Argument(absent) : values(call, i);
  }

  Tensor narrowed(const Tensor& result) const { return result.to(input_.scalar_type()); }

 private:
  Tensor input_;
  Sizes other_dims_;
  Sizes shape_;
};

Results local_statistics(const Call& call) {
  const Channels channels(call.tensor(0));
  need(call.tensor(0).numel() > 0);
  const auto [variance, mean] =
      at::var_mean(channels.like_input(call, 0), channels.other_dims(), /*unbiased=*/false);
  return {mean, compute(Function::inverse_deviation, {variance, 1.0, call.real(1)})};
}

// A rank without samples has no statistics, whatever its row holds.
Tensor sum_by_count(const Tensor& rows, const Tensor& counts) {
  Tensor total = rows.new_empty({rows.size(1)});
  combine_rows(at::where(counts.gt(0), rows.mul(counts), 0.0), Combine::sum, total);
  return total;
}

// In float64, since the variances have to be recovered from their inverse roots.
Results gathered_statistics(const Call& call) {
  const Channels channels(call.tensor(0));
  const Tensor means = call.tensor(1).to(at::kDouble);
  const Tensor inverse_deviations = call.tensor(2).to(at::kDouble);
  need(means.dim() == 2 && means.size(0) > 0 && means.size(1) == channels.count() &&
       inverse_deviations.sizes() == means.sizes());
  need(!call.is_tensor(7) || call.tensor(7).numel() == means.size(0));
  for (const int running : {3, 4}) {
    need(call.is_none(running) || call.tensor(running).sizes().equals({channels.count()}));
  }
  const double momentum = call.real(5);
  const double epsilon = call.real(6);
  const Tensor counts = call.is_tensor(7) ? call.tensor(7).to(at::kDouble).reshape({-1, 1})
                                          : means.new_full({means.size(0), 1}, call.integer(7));
  const Tensor count = counts.sum();
  const Tensor mean = sum_by_count(means, counts).div(count);
  const Tensor variances = inverse_deviations.square().reciprocal().sub(epsilon).clamp_min(0);
  const Tensor squares = sum_by_count(variances.add(means.sub(mean).square()), counts);
  const auto update = [&](int i, const Tensor& total, const Argument& terms) {
    if (call.is_none(i)) return;
    const Tensor& running = call.tensor(i);
    running.copy_(compute(Function::running_average, {running, total, terms, momentum}));
  };
  update(3, mean, 1.0);
  update(4, squares, count.sub(1));
  return {mean.to(channels.wide()),
          compute(Function::inverse_deviation, {squares, count, epsilon}).to(channels.wide())};
}

Results normalized_elements(const Call& call) {
  const Channels channels(call.tensor(0));
  return {channels.narrowed(
      compute(Function::normalize,
              {channels.like_input(call, 0), channels.values(call, 3), channels.values(call, 4),
               channels.values_or(call, 1, 1), channels.values_or(call, 2, 0)}))};
}

Results gradient_sums(const Call& call) {
  const Channels channels(call.tensor(1));
  const Tensor gradient = channels.like_input(call, 0);
  const Tensor inverse_deviation = channels.values(call, 3).reshape(-1);
  const Tensor centred = channels.like_input(call, 1).sub(channels.values(call, 2));
  const Tensor plain_sum = gradient.sum(channels.other_dims());
  const Tensor centred_sum = centred.mul_(gradient).sum(channels.other_dims());
  const at::ScalarType type = call.is_none(4) ? channels.wide() : call.tensor(4).scalar_type();
  return {call.flag(5) ? plain_sum : Tensor(), call.flag(5) ? centred_sum : Tensor(),
          call.flag(6) ? centred_sum.mul(inverse_deviation).to(type) : Tensor(),
          call.flag(7) ? plain_sum.to(type, false, /*copy=*/true) : Tensor()};
}

Results input_gradient(const Call& call) {
  const Channels channels(call.tensor(1));
  const Tensor count = call.tensor(7).sum().to(channels.wide());
  const Tensor inverse_deviation = channels.values(call, 3);
  const Tensor slope =
      compute(Function::norm_slope, {channels.values(call, 6), inverse_deviation, count});
  const Tensor scale =
      compute(Function::multiply, {inverse_deviation, channels.values_or(call, 4, 1)});
  return {channels.narrowed(
      compute(Function::norm_gradient,
              {channels.like_input(call, 0), channels.like_input(call, 1), channels.values(call, 2),
               channels.values(call, 5).div(count), slope, scale}))};
}

}  // namespace

void add_sync_batch_norm(Table& table) {
  table.define("batch_norm_stats", local_statistics, Takes::any);
  table.define("batch_norm_gather_stats batch_norm_gather_stats_with_counts", gathered_statistics,
               Takes::any);
  table.define("batch_norm_elemt", normalized_elements, Takes::any);
  table.define("batch_norm_backward_reduce", gradient_sums, Takes::any);
  table.define("batch_norm_backward_elemt", input_gradient, Takes::any);
}

}  // namespace samebits::bridge

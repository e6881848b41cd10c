// The steps of SyncBatchNorm between its collectives. PyTorch has them only for CUDA.
#include <ATen/ops/var_mean.h>
#include <ATen/ops/where.h>

#include "torch/distributed/tree.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

// A [sample, channel, ...] tensor, and the values that go with each of its channels.
class Channels {
 public:
  explicit Channels(const Tensor& input) : input_(input) {
    decline_unless_floating(input);
    decline_unless(input.dim() >= 2, "samples and channels");
    for (std::int64_t d = 0; d < input.dim(); ++d) {
      if (d != 1) other_dims_.push_back(d);
      shape_.push_back(d == 1 ? input.size(1) : 1);
    }
  }

  std::int64_t count() const { return input_.size(1); }
  at::ScalarType wide() const { return wide_type(input_.scalar_type()); }
  at::IntArrayRef other_dims() const { return other_dims_; }

  Tensor like_input(const Tensor& tensor) const {
    decline_unless(tensor.sizes() == input_.sizes(), "tensors of the input's shape");
    return tensor.to(wide());
  }

  // Shaped to broadcast.
  Tensor values(const Tensor& per_channel) const {
    decline_unless(per_channel.defined() && per_channel.numel() == count(),
                   "one value for each channel");
    return per_channel.to(wide()).reshape(shape_);
  }

  Argument values_or(const Tensor& per_channel, double absent) const {
    return per_channel.defined() ? values(per_channel) : Argument(absent);
  }

  Tensor narrowed(const Tensor& result) const { return result.to(input_.scalar_type()); }

 private:
  Tensor input_;
  Sizes other_dims_;
  Sizes shape_;
};

Results local_statistics(const Tensor& input, double eps) {
  const Channels channels(input);
  decline_unless(input.numel() > 0, "at least one element");
  const auto [variance, mean] =
      at::var_mean(channels.like_input(input), channels.other_dims(), /*unbiased=*/false);
  return {mean, compute(Function::inverse_deviation, {variance, 1.0, eps})};
}

// A rank without samples has no statistics, whatever its row holds.
Tensor sum_by_count(const Tensor& rows, const Tensor& counts) {
  Tensor total = rows.new_empty({rows.size(1)});
  combine_rows(at::where(counts.gt(0), rows.mul(counts), 0.0), Combine::sum, total);
  return total;
}

// One number for all ranks, or a tensor with one for each.
struct SampleCounts {
  Tensor each;
  std::int64_t same = 0;
};

}  // namespace

template <>
struct Parameter<SampleCounts> {
  static constexpr SchemaTypes kAccepts = schema::kTensor | schema::kInt;
  static SampleCounts read(const Call&, const c10::IValue& value) {
    return value.isTensor() ? SampleCounts{value.toTensor()} : SampleCounts{{}, value.toInt()};
  }
};

namespace {

// In float64, since the variances have to be recovered from their inverse roots.
Results gathered_statistics(const Tensor& input, const Tensor& rank_means,
                            const Tensor& rank_invstds, const OptionalTensor& running_mean,
                            const OptionalTensor& running_var, double momentum, double epsilon,
                            const SampleCounts& samples) {
  const Channels channels(input);
  const Tensor means = rank_means.to(at::kDouble);
  const Tensor inverse_deviations = rank_invstds.to(at::kDouble);
  decline_unless(means.dim() == 2 && means.size(0) > 0 && means.size(1) == channels.count() &&
                     inverse_deviations.sizes() == means.sizes(),
                 "one row of statistics for each rank");
  decline_unless(!samples.each.defined() || samples.each.numel() == means.size(0),
                 "one count for each rank");
  for (const Tensor& running : {running_mean, running_var}) {
    decline_unless(!running.defined() || running.sizes().equals({channels.count()}),
                   "one running value for each channel");
  }
  const Tensor counts = samples.each.defined() ? samples.each.to(at::kDouble).reshape({-1, 1})
                                               : means.new_full({means.size(0), 1}, samples.same);
  const Tensor count = counts.sum();
  const Tensor mean = sum_by_count(means, counts).div(count);
  const Tensor variances = inverse_deviations.square().reciprocal().sub(epsilon).clamp_min(0);
  const Tensor squares = sum_by_count(variances.add(means.sub(mean).square()), counts);
  const auto update = [&](const Tensor& running, const Tensor& total, const Argument& terms) {
    if (!running.defined()) return;
    running.copy_(compute(Function::running_average, {running, total, terms, momentum}));
  };
  update(running_mean, mean, 1.0);
  update(running_var, squares, count.sub(1));
  return {mean.to(channels.wide()),
          compute(Function::inverse_deviation, {squares, count, epsilon}).to(channels.wide())};
}

Results normalized_elements(const Tensor& input, const OptionalTensor& weight,
                            const OptionalTensor& bias, const Tensor& mean, const Tensor& invstd) {
  const Channels channels(input);
  return {channels.narrowed(
      compute(Function::normalize,
              {channels.like_input(input), channels.values(mean), channels.values(invstd),
               channels.values_or(weight, 1), channels.values_or(bias, 0)}))};
}

Results gradient_sums(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                      const Tensor& invstd, const OptionalTensor& weight, bool for_input,
                      bool for_weight, bool for_bias) {
  const Channels channels(input);
  const Tensor gradient = channels.like_input(grad_out);
  const Tensor inverse_deviation = channels.values(invstd).reshape(-1);
  const Tensor centred = channels.like_input(input).sub(channels.values(mean));
  const Tensor plain_sum = gradient.sum(channels.other_dims());
  const Tensor centred_sum = centred.mul_(gradient).sum(channels.other_dims());
  const at::ScalarType type = weight.defined() ? weight.scalar_type() : channels.wide();
  return {for_input ? plain_sum : Tensor(), for_input ? centred_sum : Tensor(),
          for_weight ? centred_sum.mul(inverse_deviation).to(type) : Tensor(),
          for_bias ? plain_sum.to(type, false, /*copy=*/true) : Tensor()};
}

Results input_gradient(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                       const Tensor& invstd, const OptionalTensor& weight, const Tensor& sum_dy,
                       const Tensor& sum_dy_xmu, const Tensor& counts) {
  const Channels channels(input);
  const Tensor count = counts.sum().to(channels.wide());
  const Tensor inverse_deviation = channels.values(invstd);
  const Tensor slope =
      compute(Function::norm_slope, {channels.values(sum_dy_xmu), inverse_deviation, count});
  const Tensor scale =
      compute(Function::multiply, {inverse_deviation, channels.values_or(weight, 1)});
  return {channels.narrowed(
      compute(Function::norm_gradient,
              {channels.like_input(grad_out), channels.like_input(input), channels.values(mean),
               channels.values(sum_dy).div(count), slope, scale}))};
}

const OpModule kSyncBatchNormOps([](OpRegistry& registry) {
  registry.define("batch_norm_stats(input, eps)", local_statistics);
  registry.define(
      "batch_norm_gather_stats batch_norm_gather_stats_with_counts"
      "(input, mean, invstd, running_mean, running_var, momentum, eps, count|counts)",
      gathered_statistics);
  registry.define("batch_norm_elemt(input, weight, bias, mean, invstd; eps)", normalized_elements);
  registry.define(
      "batch_norm_backward_reduce(grad_out, input, mean, invstd, weight, input_g, weight_g, "
      "bias_g)",
      gradient_sums);
  registry.define(
      "batch_norm_backward_elemt(grad_out, input, mean, invstd, weight, sum_dy, sum_dy_xmu, count)",
      input_gradient);
});

}  // namespace
}  // namespace samebits::bridge

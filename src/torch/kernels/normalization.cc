// Batch, layer and group norm.
#include "ops/normalization.h"

#include "torch/pointwise.h"
#include "torch/table.h"
#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

// An optional argument with `count` elements, made contiguous.
Tensor vector_of(const Call& call, int i, int64_t count) {
  const Tensor values = call.optional_floats(i);
  need(!values.defined() || values.numel() == count);
  return contiguous_if_defined(values);
}

// An input seen in the dimensions that its norm reduces or keeps.
class Grouping {
 public:
  Grouping(const Tensor& input, at::MemoryFormat format, Sizes sizes, uint32_t statistics_dims,
           uint32_t parameter_dims)
      : input_(input),
        format_(format),
        sizes_(std::move(sizes)),
        x_(input.reshape(sizes_)),
        statistics_dims_(statistics_dims),
        parameter_dims_(parameter_dims) {}

  int64_t statistics() const { return layout_of(x_).subset(~statistics_dims_).count(); }
  int64_t parameters() const { return layout_of(x_).subset(~parameter_dims_).count(); }

  ops::Norm norm(const Tensor& weight, const Tensor& mean, const Tensor& rstd) const {
    need(mean.defined() && rstd.defined());
    return {in(x_),
            statistics_dims_,
            parameter_dims_,
            in(weight).data,
            const_cast<float*>(in(mean).data),
            const_cast<float*>(in(rstd).data)};
  }

  Tensor normalized(const ops::Norm& norm, const Tensor& bias) const {
    Tensor result = allocate(input_, input_.sizes(), format_);
    ops::normalize(device(), norm, in(bias).data, out(result.view(sizes_)));
    return result;
  }

  // The output, and the mean and rstd that it measured.
  Results forward(const Tensor& weight, const Tensor& bias, at::IntArrayRef statistics_sizes,
                  double epsilon, const ops::RunningStatistics& running = {}) const {
    const Tensor mean = allocate(input_, statistics_sizes);
    const Tensor rstd = allocate(input_, statistics_sizes);
    const ops::Norm measured = norm(weight, mean, rstd);
    ops::measure(device(), measured, epsilon, running);
    return {normalized(measured, bias), mean, rstd};
  }

  // The call's first argument is the output's gradient, and its last says which to compute.
  Results backward(const Call& call, const ops::Norm& norm, at::IntArrayRef parameter_sizes,
                   bool measured = true) const {
    need(call.floats(0).sizes() == input_.sizes());
    Results results(3);
    const int wanted = call.size() - 1;
    if (call.flag(wanted, 0)) results[0] = allocate(input_, input_.sizes(), format_);
    if (call.flag(wanted, 1)) results[1] = allocate(input_, parameter_sizes);
    if (call.flag(wanted, 2)) results[2] = allocate(input_, parameter_sizes);
    ops::norm_gradients(device(), norm, measured, in(call.floats(0).reshape(sizes_)),
                        {results[0].defined() ? out(results[0].view(sizes_)) : Output(),
                         out(results[1]).data, out(results[2]).data});
    return results;
  }

 private:
  Tensor input_;
  at::MemoryFormat format_;
  Sizes sizes_;
  Tensor x_;
  uint32_t statistics_dims_;
  uint32_t parameter_dims_;
};

int64_t size_from(const Tensor& x, int64_t first) {
  return c10::multiply_integers(x.sizes().slice(first));
}

Grouping by_channel(const Tensor& x) {
  need(x.dim() >= 2 && x.numel() > 0);
  return {x, x.suggest_memory_format(), {x.size(0), x.size(1), size_from(x, 2)}, 0b101, 0b101};
}

Tensor running_rstd(const Tensor& variance, double epsilon) {
  need(variance.defined());
  return compute(Function::inverse_deviation, {variance, 1.0, epsilon});
}

Results batch_norm(const Call& call) {
  const Grouping grouping = by_channel(call.floats(0));
  const int64_t channels = grouping.parameters();
  const Tensor weight = vector_of(call, 1, channels);
  const Tensor bias = vector_of(call, 2, channels);
  const Tensor mean = vector_of(call, 3, channels);
  const Tensor variance = vector_of(call, 4, channels);
  need(mean.defined() == variance.defined());
  if (!call.flag(5)) {
    const Tensor rstd = running_rstd(variance, call.real(7));
    return {grouping.normalized(grouping.norm(weight, mean, rstd), bias), allocate(rstd, {0}),
            allocate(rstd, {0})};
  }
  Results results = grouping.forward(weight, bias, {channels}, call.real(7),
                                     {out(mean).data, out(variance).data, call.real(6)});
  if (mean.defined() && !mean.is_same(call.tensor(3))) call.tensor(3).copy_(mean);
  if (mean.defined() && !variance.is_same(call.tensor(4))) call.tensor(4).copy_(variance);
  return results;
}

Results batch_norm_backward(const Call& call) {
  const Grouping grouping = by_channel(call.floats(1));
  const int64_t channels = grouping.parameters();
  const bool training = call.flag(7);
  const Tensor weight = vector_of(call, 2, channels);
  const Tensor mean = vector_of(call, training ? 5 : 3, channels);
  const Tensor rstd = training ? vector_of(call, 6, channels)
                               : running_rstd(vector_of(call, 4, channels), call.real(8));
  return grouping.backward(call, grouping.norm(weight, mean, rstd), {channels}, training);
}

Grouping by_row(const Tensor& x, at::IntArrayRef row_sizes) {
  const int64_t outer = x.dim() - std::ssize(row_sizes);
  need(!row_sizes.empty() && outer >= 0 && x.sizes().slice(outer) == row_sizes);
  const int64_t rows = c10::multiply_integers(x.sizes().slice(0, outer));
  return {x, at::MemoryFormat::Contiguous, {rows, size_from(x, outer)}, 0b10, 0b01};
}

Tensor row_parameter(const Call& call, int i, at::IntArrayRef row_sizes) {
  need(call.is_none(i) || call.tensor(i).sizes() == row_sizes);
  return contiguous_if_defined(call.optional_floats(i));
}

Results layer_norm(const Call& call) {
  const Tensor& x = call.floats(0);
  const Sizes row_sizes = call.integers(1);
  const Grouping grouping = by_row(x, row_sizes);
  Sizes statistics_sizes(x.sizes());
  std::fill(statistics_sizes.end() - std::ssize(row_sizes), statistics_sizes.end(), 1);
  return grouping.forward(row_parameter(call, 2, row_sizes), row_parameter(call, 3, row_sizes),
                          statistics_sizes, call.real(4));
}

Results layer_norm_backward(const Call& call) {
  const Sizes row_sizes = call.integers(2);
  const Grouping grouping = by_row(call.floats(1), row_sizes);
  const Tensor mean = vector_of(call, 3, grouping.statistics());
  const Tensor rstd = vector_of(call, 4, grouping.statistics());
  const Tensor weight = row_parameter(call, 5, row_sizes);
  return grouping.backward(call, grouping.norm(weight, mean, rstd), row_sizes);
}

// The call's arguments from `first` on are the samples, channels, positions and groups.
Grouping by_group(const Tensor& x, const Call& call, int first) {
  const int64_t groups = call.integer(first + 3);
  need(x.dim() >= 2 && x.size(0) == call.integer(first) && x.size(1) == call.integer(first + 1));
  need(size_from(x, 2) == call.integer(first + 2) && groups > 0 && x.size(1) % groups == 0);
  return {x,
          x.suggest_memory_format(),
          {x.size(0), groups, x.size(1) / groups, size_from(x, 2)},
          0b1100,
          0b1001};
}

Results group_norm(const Call& call) {
  const Grouping grouping = by_group(call.floats(0), call, 3);
  const int64_t channels = grouping.parameters();
  return grouping.forward(row_parameter(call, 1, {channels}), row_parameter(call, 2, {channels}),
                          {call.integer(3), call.integer(6)}, call.real(7));
}

Results group_norm_backward(const Call& call) {
  const Grouping grouping = by_group(call.floats(1), call, 5);
  const Tensor mean = vector_of(call, 2, grouping.statistics());
  const Tensor rstd = vector_of(call, 3, grouping.statistics());
  const Tensor weight = vector_of(call, 4, grouping.parameters());
  return grouping.backward(call, grouping.norm(weight, mean, rstd), {grouping.parameters()});
}

}  // namespace

void add_normalization(Table& table) {
  table.define("native_batch_norm _native_batch_norm_legit", batch_norm);
  table.define("native_batch_norm_backward", batch_norm_backward);
  table.define("native_layer_norm", layer_norm);
  table.define("native_layer_norm_backward", layer_norm_backward);
  table.define("native_group_norm", group_norm);
  table.define("native_group_norm_backward", group_norm_backward);
}

}  // namespace samebits::bridge

// Batch, layer and group norm.
#include "composite/normalization.h"

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// An optional argument with `count` elements, made contiguous.
Tensor vector_of(const Tensor& values, int64_t count) {
  decline_unless(!values.defined() || values.numel() == count,
                 "parameters and statistics that fit the input");
  return contiguous_if_defined(values);
}

// Whether to compute the gradient of the input, the weight and the bias.
using OutputMask = std::array<bool, 3>;

struct NormTensors {
  Tensor weight;
  Tensor mean;
  Tensor rstd;
};

struct RunningTensors {
  Tensor mean;
  Tensor variance;
  double momentum = 0;
};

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

  Tensor normalized(const NormTensors& tensors, const Tensor& bias) const {
    Tensor result = allocate(input_, input_.sizes(), format_);
    with_real_type(x_, [&]<class T>(T) {
      composite::normalize(device(), norm<T>(tensors), in<T>(bias).data,
                           out<T>(result.view(sizes_)));
    });
    return result;
  }

  // The output, and the mean and rstd that it measured.
  Results forward(const Tensor& weight, const Tensor& bias, at::IntArrayRef statistics_sizes,
                  double epsilon, const RunningTensors& running = {}) const {
    const NormTensors measured{weight, allocate_wide(statistics_sizes),
                               allocate_wide(statistics_sizes)};
    const Tensor result = allocate(input_, input_.sizes(), format_);
    with_floating_type(x_, [&]<class S>(S) {
      using T = Compute<S>;
      composite::measure_and_normalize(
          device(), norm<S>(measured), epsilon,
          {out<T>(running.mean).data, out<T>(running.variance).data, running.momentum},
          in<T>(bias).data, out<S>(result.view(sizes_)));
    });
    return {result, measured.mean, measured.rstd};
  }

  Results backward(const Tensor& gradient, OutputMask wanted, const NormTensors& tensors,
                   at::IntArrayRef parameter_sizes, bool measured = true) const {
    check_gradient_shape(gradient, input_.sizes());
    Results results(3);
    if (wanted[0]) results[0] = allocate(input_, input_.sizes(), format_);
    if (wanted[1]) results[1] = allocate_wide(parameter_sizes);
    if (wanted[2]) results[2] = allocate_wide(parameter_sizes);
    with_floating_type(x_, [&]<class S>(S) {
      using T = Compute<S>;
      composite::norm_gradients(device(), norm<S>(tensors), measured,
                                in<S>(gradient.reshape(sizes_)),
                                {out<S>(results[0].defined() ? results[0].view(sizes_) : Tensor()),
                                 out<T>(results[1]).data, out<T>(results[2]).data});
    });
    return results;
  }

 private:
  Tensor allocate_wide(at::IntArrayRef sizes) const {
    return allocate_as(x_, sizes, compute_type(x_.scalar_type()));
  }

  template <class S, class T = Compute<S>>
  Norm<S> norm(const NormTensors& tensors) const {
    decline_unless(tensors.mean.defined() && tensors.rstd.defined(), "a mean and a deviation");
    return {in<S>(x_),
            statistics_dims_,
            parameter_dims_,
            in<T>(tensors.weight).data,
            const_cast<T*>(in<T>(tensors.mean).data),
            const_cast<T*>(in<T>(tensors.rstd).data)};
  }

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
  decline_unless(x.dim() >= 2 && x.numel() > 0, "samples and channels that are not empty");
  return {x, x.suggest_memory_format(), {x.size(0), x.size(1), size_from(x, 2)}, 0b101, 0b101};
}

Tensor running_rstd(const Tensor& variance, double epsilon) {
  decline_unless(variance.defined(), "running statistics outside training");
  return compute(Function::inverse_deviation, {variance, 1.0, epsilon});
}

struct BatchNormTensors {
  using Fields = FieldTypes<RealTensor, OptionalRealTensor, OptionalRealTensor, OptionalRealTensor,
                            OptionalRealTensor>;
  Tensor input;
  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
};

Results batch_norm(const BatchNormTensors& given, bool training, double momentum, double epsilon) {
  const Grouping grouping = by_channel(given.input);
  const int64_t channels = grouping.parameters();
  const Tensor weight = vector_of(given.weight, channels);
  const Tensor bias = vector_of(given.bias, channels);
  const Tensor mean = vector_of(given.running_mean, channels);
  const Tensor variance = vector_of(given.running_var, channels);
  decline_unless(mean.defined() == variance.defined(), "both running statistics or neither");
  if (!training) {
    const Tensor rstd = running_rstd(variance, epsilon);
    return {grouping.normalized({weight, mean, rstd}, bias), allocate(rstd, {0}),
            allocate(rstd, {0})};
  }
  Results results = grouping.forward(weight, bias, {channels}, epsilon, {mean, variance, momentum});
  if (mean.defined() && !mean.is_same(given.running_mean)) given.running_mean.copy_(mean);
  if (mean.defined() && !variance.is_same(given.running_var)) given.running_var.copy_(variance);
  return results;
}

Kernel batch_norm_with_reserve(bool training) {
  return [=](const BatchNormTensors& given, double momentum, double epsilon) {
    Results results = batch_norm(given, training, momentum, epsilon);
    results.push_back(results[0].new_empty({0}, at::kByte));
    return results;
  };
}

// Only the statistics that the forward pass used need to be valid.
Results batch_norm_backward(const Call& call, const RealTensor& gradient, const RealTensor& input,
                            const OptionalRealTensor& given_weight,
                            const OptionalTensor& running_mean, const OptionalTensor& running_var,
                            const OptionalTensor& saved_mean, const OptionalTensor& saved_rstd,
                            bool training, double epsilon, OutputMask wanted) {
  const Grouping grouping = by_channel(input);
  const int64_t channels = grouping.parameters();
  const auto statistic = [&](const Tensor& values) {
    return vector_of(checked_real(call, values), channels);
  };
  const Tensor weight = vector_of(given_weight, channels);
  const Tensor mean = statistic(training ? saved_mean : running_mean);
  const Tensor rstd =
      training ? statistic(saved_rstd) : running_rstd(statistic(running_var), epsilon);
  return grouping.backward(gradient, wanted, {weight, mean, rstd}, {channels}, training);
}

Grouping by_row(const Tensor& x, at::IntArrayRef row_sizes) {
  const int64_t outer = x.dim() - std::ssize(row_sizes);
  decline_unless(!row_sizes.empty() && outer >= 0 && x.sizes().slice(outer) == row_sizes,
                 "a normalized shape that ends the input's");
  const int64_t rows = c10::multiply_integers(x.sizes().slice(0, outer));
  return {x, at::MemoryFormat::Contiguous, {rows, size_from(x, outer)}, 0b10, 0b01};
}

Tensor row_parameter(const Tensor& parameter, at::IntArrayRef row_sizes) {
  decline_unless(!parameter.defined() || parameter.sizes() == row_sizes,
                 "parameters of the normalized shape");
  return contiguous_if_defined(parameter);
}

// An optional parameter or statistic, in the type that `x` is computed in.
Tensor widened_for(const Tensor& x, const Tensor& values) {
  if (!values.defined()) return values;
  decline_unless(
      values.dtype() == x.dtype() || values.scalar_type() == compute_type(x.scalar_type()),
      "tensors of one floating-point type");
  return widened(values);
}

// Its kernel reads a 16-bit input as it is.
Results layer_norm(const Tensor& x, const Sizes& row_sizes, const OptionalTensor& weight,
                   const OptionalTensor& bias, double epsilon) {
  const Grouping grouping = by_row(checked_floating(x), row_sizes);
  Sizes statistics_sizes(x.sizes());
  std::fill(statistics_sizes.end() - std::ssize(row_sizes), statistics_sizes.end(), 1);
  return grouping.forward(row_parameter(widened_for(x, weight), row_sizes),
                          row_parameter(widened_for(x, bias), row_sizes), statistics_sizes,
                          epsilon);
}

Results layer_norm_backward(const Tensor& gradient, const Tensor& x, const Sizes& row_sizes,
                            const Tensor& mean, const Tensor& rstd, const OptionalTensor& weight,
                            const OptionalTensor& bias, OutputMask wanted) {
  decline_unless(gradient.dtype() == x.dtype(), "tensors of one floating-point type");
  const Grouping grouping = by_row(checked_floating(x), row_sizes);
  const NormTensors tensors{row_parameter(widened_for(x, weight), row_sizes),
                            vector_of(widened_for(x, mean), grouping.statistics()),
                            vector_of(widened_for(x, rstd), grouping.statistics())};
  const Results wide = grouping.backward(gradient, wanted, tensors, row_sizes);
  const auto rounded = [](const Tensor& result, const Tensor& like) {
    return result.defined() && like.defined() ? result.to(like.scalar_type()) : result;
  };
  return {wide[0], rounded(wide[1], weight), rounded(wide[2], bias)};
}

struct GroupShape {
  using Fields = FieldTypes<int64_t, int64_t, int64_t, int64_t>;
  int64_t samples;
  int64_t channels;
  int64_t positions;
  int64_t groups;
};

Grouping by_group(const Tensor& x, const GroupShape& shape) {
  const auto [samples, channels, positions, groups] = shape;
  decline_unless(
      x.dim() >= 2 && x.size(0) == samples && x.size(1) == channels && size_from(x, 2) == positions,
      "an input of the stated sizes");
  decline_unless(groups > 0 && channels % groups == 0, "groups that divide the channels");
  return {x,
          x.suggest_memory_format(),
          {samples, groups, channels / groups, positions},
          0b1100,
          0b1001};
}

Results group_norm(const RealTensor& x, const OptionalRealTensor& weight,
                   const OptionalRealTensor& bias, const GroupShape& shape, double epsilon) {
  const Grouping grouping = by_group(x, shape);
  return grouping.forward(row_parameter(weight, {shape.channels}),
                          row_parameter(bias, {shape.channels}), {shape.samples, shape.groups},
                          epsilon);
}

Results group_norm_backward(const RealTensor& gradient, const RealTensor& x, const RealTensor& mean,
                            const RealTensor& rstd, const OptionalRealTensor& weight,
                            const GroupShape& shape, OutputMask wanted) {
  const Grouping grouping = by_group(x, shape);
  const NormTensors tensors{vector_of(weight, shape.channels),
                            vector_of(mean, grouping.statistics()),
                            vector_of(rstd, grouping.statistics())};
  return grouping.backward(gradient, wanted, tensors, {shape.channels});
}

const OpModule kNormalizationOps([](OpRegistry& registry) {
  const auto define = [&](const std::string& signature, Kernel kernel, std::string result_types,
                          std::string updates = {}) {
    registry.define(signature, {.kernel = std::move(kernel),
                                .dtypes = DtypeSupport::floating,
                                .result_types = std::move(result_types),
                                .updates = std::move(updates)});
  };
  // Statistics stay in float32 for 16-bit inputs, as they do in PyTorch's CUDA kernels.
  const std::string forward = "input float32 float32";
  const std::string running = "running_mean running_var";
  const std::string tensors = "(input, weight, bias, running_mean?, running_var?, ";
  define("native_batch_norm _native_batch_norm_legit" + tensors + "training, momentum, eps)",
         batch_norm, forward, running);
  define("_native_batch_norm_legit.no_stats" + tensors + "training, momentum, eps)", batch_norm,
         forward);
  define("_batch_norm_with_update" + tensors + "momentum, eps)", batch_norm_with_reserve(true),
         forward + " input", running);
  define("_batch_norm_no_update" + tensors + "momentum, eps)", batch_norm_with_reserve(false),
         forward + " input");
  define(
      "native_batch_norm_backward batch_norm_backward(grad_out, input, weight, running_mean, "
      "running_var, save_mean, save_invstd|save_var, train|update, eps, output_mask; reserve)",
      batch_norm_backward, "input weight weight");
  registry.define("native_layer_norm(input, normalized_shape, weight, bias, eps)", layer_norm);
  registry.define(
      "native_layer_norm_backward(grad_out, input, normalized_shape, mean, rstd, weight, bias, "
      "output_mask)",
      layer_norm_backward);
  define("native_group_norm(input, weight, bias, N, C, HxW, group, eps)", group_norm, forward);
  define(
      "native_group_norm_backward(grad_out, input, mean, rstd, weight, N, C, HxW, group, "
      "output_mask)",
      group_norm_backward, "input weight weight");
});

}  // namespace
}  // namespace samebits::bridge

// Batch, layer and group norm.
#include "composite/normalization.h"

#include "torch/support/floating.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// An optional argument with `count` elements, made contiguous.
Tensor vector_of(const Call& call, int i, int64_t count) {
  const Tensor values = call.optional_floating(i);
  need(!values.defined() || values.numel() == count);
  return contiguous_if_defined(values);
}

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
      ops::normalize(device(), norm<T>(tensors), in<T>(bias).data, out<T>(result.view(sizes_)));
    });
    return result;
  }

  // The output, and the mean and rstd that it measured.
  Results forward(const Tensor& weight, const Tensor& bias, at::IntArrayRef statistics_sizes,
                  double epsilon, const RunningTensors& running = {}) const {
    const NormTensors measured{weight, allocate(input_, statistics_sizes),
                               allocate(input_, statistics_sizes)};
    const Tensor result = allocate(input_, input_.sizes(), format_);
    with_real_type(x_, [&]<class T>(T) {
      ops::measure_and_normalize(
          device(), norm<T>(measured), epsilon,
          {out<T>(running.mean).data, out<T>(running.variance).data, running.momentum},
          in<T>(bias).data, out<T>(result.view(sizes_)));
    });
    return {result, measured.mean, measured.rstd};
  }

  // The call's first argument is the output's gradient, and argument `wanted` says which to
  // compute.
  Results backward(const Call& call, int wanted, const NormTensors& tensors,
                   at::IntArrayRef parameter_sizes, bool measured = true) const {
    need(call.floating(0).sizes() == input_.sizes());
    Results results(3);
    if (call.flag(wanted, 0)) results[0] = allocate(input_, input_.sizes(), format_);
    if (call.flag(wanted, 1)) results[1] = allocate(input_, parameter_sizes);
    if (call.flag(wanted, 2)) results[2] = allocate(input_, parameter_sizes);
    with_real_type(x_, [&]<class T>(T) {
      ops::norm_gradients(device(), norm<T>(tensors), measured,
                          in<T>(call.floating(0).reshape(sizes_)),
                          {out<T>(results[0].defined() ? results[0].view(sizes_) : Tensor()),
                           out<T>(results[1]).data, out<T>(results[2]).data});
    });
    return results;
  }

 private:
  template <class T>
  NormOf<T> norm(const NormTensors& tensors) const {
    need(tensors.mean.defined() && tensors.rstd.defined());
    return {in<T>(x_),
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
  need(x.dim() >= 2 && x.numel() > 0);
  return {x, x.suggest_memory_format(), {x.size(0), x.size(1), size_from(x, 2)}, 0b101, 0b101};
}

Tensor running_rstd(const Tensor& variance, double epsilon) {
  need(variance.defined());
  return compute(Function::inverse_deviation, {variance, 1.0, epsilon});
}

// The call starts with the input, weight, bias, running mean and running variance.
Results run_batch_norm(const Call& call, bool training, double momentum, double epsilon) {
  const Grouping grouping = by_channel(call.floating(0));
  const int64_t channels = grouping.parameters();
  const Tensor weight = vector_of(call, 1, channels);
  const Tensor bias = vector_of(call, 2, channels);
  const Tensor mean = vector_of(call, 3, channels);
  const Tensor variance = vector_of(call, 4, channels);
  need(mean.defined() == variance.defined());
  if (!training) {
    const Tensor rstd = running_rstd(variance, epsilon);
    return {grouping.normalized({weight, mean, rstd}, bias), allocate(rstd, {0}),
            allocate(rstd, {0})};
  }
  Results results = grouping.forward(weight, bias, {channels}, epsilon, {mean, variance, momentum});
  if (mean.defined() && !mean.is_same(call.tensor(3))) call.tensor(3).copy_(mean);
  if (mean.defined() && !variance.is_same(call.tensor(4))) call.tensor(4).copy_(variance);
  return results;
}

Results batch_norm(const Call& call) {
  return run_batch_norm(call, call.flag(5), call.real(6), call.real(7));
}

Kernel batch_norm_with_reserve(bool training) {
  return [=](const Call& call) {
    Results results = run_batch_norm(call, training, call.real(5), call.real(6));
    results.push_back(results[0].new_empty({0}, at::kByte));
    return results;
  };
}

Results batch_norm_without_running(const Call& call) {
  need(call.flag(3));
  const Grouping grouping = by_channel(call.floating(0));
  const int64_t channels = grouping.parameters();
  return grouping.forward(vector_of(call, 1, channels), vector_of(call, 2, channels), {channels},
                          call.real(5));
}

Results batch_norm_backward(const Call& call) {
  const Grouping grouping = by_channel(call.floating(1));
  const int64_t channels = grouping.parameters();
  const bool training = call.flag(7);
  const Tensor weight = vector_of(call, 2, channels);
  const Tensor mean = vector_of(call, training ? 5 : 3, channels);
  const Tensor rstd = training ? vector_of(call, 6, channels)
                               : running_rstd(vector_of(call, 4, channels), call.real(8));
  return grouping.backward(call, 9, {weight, mean, rstd}, {channels}, training);
}

Grouping by_row(const Tensor& x, at::IntArrayRef row_sizes) {
  const int64_t outer = x.dim() - std::ssize(row_sizes);
  need(!row_sizes.empty() && outer >= 0 && x.sizes().slice(outer) == row_sizes);
  const int64_t rows = c10::multiply_integers(x.sizes().slice(0, outer));
  return {x, at::MemoryFormat::Contiguous, {rows, size_from(x, outer)}, 0b10, 0b01};
}

Tensor row_parameter(const Call& call, int i, at::IntArrayRef row_sizes) {
  need(call.is_none(i) || call.tensor(i).sizes() == row_sizes);
  return contiguous_if_defined(call.optional_floating(i));
}

Results layer_norm(const Call& call) {
  const Tensor& x = call.floating(0);
  const Sizes row_sizes = call.integers(1);
  const Grouping grouping = by_row(x, row_sizes);
  Sizes statistics_sizes(x.sizes());
  std::fill(statistics_sizes.end() - std::ssize(row_sizes), statistics_sizes.end(), 1);
  return grouping.forward(row_parameter(call, 2, row_sizes), row_parameter(call, 3, row_sizes),
                          statistics_sizes, call.real(4));
}

Results layer_norm_backward(const Call& call) {
  const Sizes row_sizes = call.integers(2);
  const Grouping grouping = by_row(call.floating(1), row_sizes);
  const Tensor mean = vector_of(call, 3, grouping.statistics());
  const Tensor rstd = vector_of(call, 4, grouping.statistics());
  const Tensor weight = row_parameter(call, 5, row_sizes);
  return grouping.backward(call, 7, {weight, mean, rstd}, row_sizes);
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
  const Grouping grouping = by_group(call.floating(0), call, 3);
  const int64_t channels = grouping.parameters();
  return grouping.forward(row_parameter(call, 1, {channels}), row_parameter(call, 2, {channels}),
                          {call.integer(3), call.integer(6)}, call.real(7));
}

Results group_norm_backward(const Call& call) {
  const Grouping grouping = by_group(call.floating(1), call, 5);
  const Tensor mean = vector_of(call, 2, grouping.statistics());
  const Tensor rstd = vector_of(call, 3, grouping.statistics());
  const Tensor weight = vector_of(call, 4, grouping.parameters());
  return grouping.backward(call, 9, {weight, mean, rstd}, {grouping.parameters()});
}

}  // namespace

void add_normalization(Table& table) {
  // Statistics stay in float32 for 16-bit inputs, as they do in PyTorch's CUDA kernels.
  const std::vector<int> output = {0, kKeepsFloat32, kKeepsFloat32};
  const auto define = [&](std::string_view overloads, Kernel kernel, std::vector<int> types,
                          std::vector<int> updates = {}) {
    table.define(overloads, {.kernel = std::move(kernel),
                             .takes = Takes::floating,
                             .result_types = std::move(types),
                             .updates = std::move(updates)});
  };
  define("native_batch_norm _native_batch_norm_legit", batch_norm, output, {3, 4});
  define("_native_batch_norm_legit.no_stats", batch_norm_without_running, output);
  define("_batch_norm_with_update", batch_norm_with_reserve(true),
         {0, kKeepsFloat32, kKeepsFloat32, 0}, {3, 4});
  define("_batch_norm_no_update", batch_norm_with_reserve(false),
         {0, kKeepsFloat32, kKeepsFloat32, 0});
  define("native_batch_norm_backward batch_norm_backward", batch_norm_backward, {1, 2, 2});
  define("native_layer_norm", layer_norm, output);
  define("native_layer_norm_backward", layer_norm_backward, {1, 5, 6});
  define("native_group_norm", group_norm, output);
  define("native_group_norm_backward", group_norm_backward, {1, 4, 4});
}

}  // namespace samebits::bridge

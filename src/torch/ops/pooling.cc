// Max, average and adaptive pooling, and unpooling.
#include <ATen/ops/max_pool1d_with_indices.h>
#include <ATen/ops/max_unpool2d.h>
#include <ATen/ops/max_unpool3d.h>

#include "torch/support/op_registry.h"
#include "torch/support/thread_mode.h"
#include "torch/support/window_shape.h"

namespace samebits::bridge {
namespace {

struct PoolOptions {
  using Fields = FieldTypes<Sizes, Sizes, Sizes, std::optional<Sizes>, bool>;
  Sizes kernel;
  Sizes stride;  // empty for the kernel's size
  Sizes padding;
  std::optional<Sizes> dilation;
  bool ceil_mode;
};

composite::PoolAxis pool_axis(const PoolOptions& options, const WindowShape& shape, int axis) {
  const auto value = [&](const Sizes& values) { return for_each_axis(values, shape.axes())[axis]; };
  const composite::PoolAxis pool{
      value(options.kernel), value(options.stride.empty() ? options.kernel : options.stride),
      value(options.padding), value(options.dilation.value_or(Sizes{1})), options.ceil_mode};
  decline_unless(pool.kernel > 0 && pool.stride > 0 && pool.dilation > 0,
                 "a positive kernel size, stride and dilation");
  decline_unless(pool.padding >= 0 && pool.padding <= pool.kernel / 2,
                 "padding of at most half the kernel");
  decline_unless(pool.outputs(shape.size(axis)) > 0, "an output that is not empty");
  return pool;
}

composite::Taps adaptive_axis(const WindowShape& shape, const Sizes& outputs, int axis) {
  decline_unless(
      std::ssize(outputs) == shape.axes() && outputs[axis] >= 0 && outputs[axis] <= INT32_MAX,
      "an output size for each axis");
  return composite::adaptive_taps(shape.size(axis), outputs[axis]);
}

Sizes last_sizes(const Tensor& tensor, int axes) {
  decline_unless(tensor.dim() >= axes, "a gradient with every axis");
  return Sizes(tensor.sizes().slice(tensor.dim() - axes));
}

// A pool is given by its options, or by its output's sizes if it is adaptive.
composite::Windows max_windows(const WindowShape& shape, const auto& pool) {
  composite::Windows windows;
  for (int axis = 0; axis < shape.axes(); ++axis) {
    composite::Taps& taps = windows[shape.slot(axis)];
    if constexpr (std::is_same_v<decltype(pool), const Sizes&>) {
      taps = adaptive_axis(shape, pool, axis);
    } else {
      taps = composite::pool_taps(shape.size(axis), pool_axis(pool, shape, axis));
    }
    decline_unless(!taps.has_empty_window(), "windows that reach the input");
  }
  return windows;
}

struct AverageOptions {
  using Fields = FieldTypes<PoolOptions, bool, std::optional<int64_t>>;
  PoolOptions pool;
  bool counts_padding;
  std::optional<int64_t> divisor;
};

composite::Averages averages(const WindowShape& shape, const AverageOptions& options) {
  composite::Averages result;
  for (int axis = 0; axis < shape.axes(); ++axis) {
    const composite::PoolAxis pool = pool_axis(options.pool, shape, axis);
    decline_unless(shape.axes() < 3 || pool.kernel <= shape.size(axis),
                   "a kernel that fits the input");
    result.set_axis(shape.slot(axis), shape.size(axis), pool, options.counts_padding);
  }
  if (options.divisor.has_value()) {
    decline_unless(*options.divisor != 0, "a divisor that is not zero");
    result.override_divisor(*options.divisor);
  }
  return result;
}

composite::Averages adaptive_averages(const WindowShape& shape, const Sizes& outputs) {
  composite::Averages result;
  for (int axis = 0; axis < shape.axes(); ++axis) {
    result.set_axis(shape.slot(axis), adaptive_axis(shape, outputs, axis));
  }
  return result;
}

constexpr const char* kPoolNames = "kernel_size, stride, padding, dilation?, ceil_mode";

void define_max_pools(OpRegistry& registry, int axes) {
  const std::string fixed = c10::str("max_pool", axes, "d_with_indices");
  registry.define_floating(c10::str(fixed, "(self, ", kPoolNames, ")"),
                           [=](const RealTensor& x, const PoolOptions& options) {
                             const WindowShape shape(x.sizes(), axes);
                             return shape.maxima(max_windows(shape, options), x);
                           });
  registry.define_floating(
      c10::str(fixed, "_backward(grad_output, self, ", kPoolNames, ", indices)"),
      [=](const RealTensor& gradient, const RealTensor& x, const PoolOptions& options,
          const Tensor& indices) {
        const WindowShape shape(x.sizes(), axes);
        return shape.maxima_gradient(max_windows(shape, options), gradient, indices, x);
      });
  const std::string adaptive = c10::str("adaptive_max_pool", axes, "d");
  registry.define_floating(adaptive + "(self, output_size)",
                           [=](const RealTensor& x, const Sizes& outputs) {
                             const WindowShape shape(x.sizes(), axes);
                             return shape.maxima(max_windows(shape, outputs), x);
                           });
  registry.define_floating(
      adaptive + "_backward(grad_output, self, indices)",
      [=](const RealTensor& gradient, const RealTensor& x, const Tensor& indices) {
        const WindowShape shape(x.sizes(), axes);
        return shape.maxima_gradient(max_windows(shape, last_sizes(gradient, axes)), gradient,
                                     indices, x);
      });
}

void define_average_pools(OpRegistry& registry, int axes) {
  const std::string fixed = c10::str("avg_pool", axes, "d");
  const std::string names =
      c10::str("self, ", kPoolNames, ", count_include_pad, divisor_override)");
  registry.define_floating(fixed + "(" + names,
                           [=](const RealTensor& x, const AverageOptions& options) {
                             const WindowShape shape(x.sizes(), axes);
                             return shape.averages(averages(shape, options), x);
                           });
  registry.define_floating(
      fixed + "_backward(grad_output, " + names,
      [=](const RealTensor& gradient, const RealTensor& x, const AverageOptions& options) {
        const WindowShape shape(x.sizes(), axes);
        return shape.averages_gradient(averages(shape, options), gradient, x);
      });
  const std::string adaptive = "_adaptive_" + fixed;
  registry.define_floating(adaptive + "(self, output_size)",
                           [=](const RealTensor& x, const Sizes& outputs) {
                             const WindowShape shape(x.sizes(), axes);
                             return shape.averages(adaptive_averages(shape, outputs), x);
                           });
  registry.define_floating(adaptive + "_backward(grad_output, self)",
                           [=](const RealTensor& gradient, const RealTensor& x) {
                             const WindowShape shape(x.sizes(), axes);
                             return shape.averages_gradient(
                                 adaptive_averages(shape, last_sizes(gradient, axes)), gradient, x);
                           });
}

void check_at_least(const Sizes& values, int axes, int64_t least) {
  decline_unless(std::ssize(values) == axes, "one value for each axis");
  for (const int64_t value : for_each_axis(values, axes))
    decline_unless(value >= least, "positive strides, and no negative size or padding");
}

// Where positions collide, the last one wins.
Tensor unpool(const Tensor& x, const Tensor& positions, const Sizes& outputs, int axes) {
  const WindowShape shape(x.sizes(), axes);
  decline_unless(positions.scalar_type() == at::kLong && positions.sizes() == x.sizes(),
                 "an int64 index for each element");
  check_at_least(outputs, axes, 0);
  Sizes sizes(x.sizes().slice(0, x.dim() - axes));
  sizes.append(outputs);
  const Tensor result = x.new_zeros(sizes);
  check_index_range(positions, 0, shape.flat(result).size(2));
  shape.flat(result).scatter_(2, shape.flat(positions), shape.flat(x));
  return x.dim() == 4 && axes == 2 ? result.contiguous(x.suggest_memory_format()) : result;
}

// Left to the fallback, a wrong call would be refused as racy before PyTorch could name its fault.
Kernel unpooling(int axes) {
  return [=](const RealTensor& x, const Tensor& positions, const Sizes& outputs,
             const Sizes& stride, const Sizes& padding) {
    try {
      if (axes == 3) {
        check_at_least(stride, axes, 1);
        check_at_least(padding, axes, 0);
      }
      return unpool(x, positions, outputs, axes);
    } catch (const Declined&) {
      const Unobserved stock;
      axes == 2 ? at::max_unpool2d(x, positions, outputs)
                : at::max_unpool3d(x, positions, outputs, stride, padding);
      throw;
    }
  };
}

// Without gradients, PyTorch's max_pool1d would compute by itself, out of the hook's sight.
Tensor max_pool1d(const Tensor& x, const Sizes& kernel, const Sizes& stride, const Sizes& padding,
                  const Sizes& dilation, bool ceil_mode) {
  return std::get<0>(at::max_pool1d_with_indices(x, kernel, stride, padding, dilation, ceil_mode));
}

const OpModule kPoolingOps([](OpRegistry& registry) {
  for (const int axes : {2, 3}) {
    define_max_pools(registry, axes);
    define_average_pools(registry, axes);
    registry.define_floating(
        c10::str("max_unpool", axes, "d(self, indices, output_size, stride?, padding?)"),
        unpooling(axes));
  }
  registry.rewrite("max_pool1d(self, kernel_size, stride, padding, dilation, ceil_mode)",
                   max_pool1d);
});

}  // namespace
}  // namespace samebits::bridge

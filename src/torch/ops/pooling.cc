// Max, average and adaptive pooling, and unpooling.
#include <ATen/ops/max_pool1d_with_indices.h>
#include <ATen/ops/max_unpool2d.h>
#include <ATen/ops/max_unpool3d.h>

#include "torch/support/window_shape.h"
#include "torch/support/op_registry.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

// The call's arguments from `first` on are kernel, stride, padding, maybe dilation, and ceil_mode.
ops::PoolAxis pool_axis(const Call& call, int first, bool dilated, const Planes& planes, int axis) {
  const auto value = [&](int i) { return for_each_axis(call.integers(i), planes.axes())[axis]; };
  const ops::PoolAxis pool{
      value(first), value(call.integers(first + 1).empty() ? first : first + 1), value(first + 2),
      dilated ? value(first + 3) : 1, call.flag(first + (dilated ? 4 : 3))};
  need(pool.kernel > 0 && pool.stride > 0 && pool.dilation > 0);
  need(pool.padding >= 0 && pool.padding <= pool.kernel / 2 && pool.outputs(planes.size(axis)) > 0);
  return pool;
}

ops::Taps adaptive_axis(const Planes& planes, const Sizes& outputs, int axis) {
  need(std::ssize(outputs) == planes.axes() && outputs[axis] >= 0 && outputs[axis] <= INT32_MAX);
  return ops::adaptive_taps(planes.size(axis), outputs[axis]);
}

Sizes last_sizes(const Tensor& tensor, int axes) {
  need(tensor.dim() >= axes);
  return Sizes(tensor.sizes().slice(tensor.dim() - axes));
}

// Each takes the position of the argument after the input. Adaptive gradients lack the sizes.
ops::Windows max_windows(const Call& call, int first, const Planes& planes, bool adaptive) {
  ops::Windows windows;
  for (int axis = 0; axis < planes.axes(); ++axis) {
    ops::Taps& taps = windows[planes.slot(axis)];
    if (adaptive) {
      taps = adaptive_axis(
          planes, first == 1 ? call.integers(1) : last_sizes(call.tensor(0), planes.axes()), axis);
    } else {
      taps = ops::pool_taps(planes.size(axis), pool_axis(call, first, true, planes, axis));
    }
    need(!taps.has_empty_window());
  }
  return windows;
}

ops::Averages averages(const Call& call, int first, const Planes& planes, bool adaptive) {
  ops::Averages result;
  for (int axis = 0; axis < planes.axes(); ++axis) {
    if (adaptive) {
      const Sizes outputs =
          first == 1 ? call.integers(1) : last_sizes(call.tensor(0), planes.axes());
      result.set_axis(planes.slot(axis), adaptive_axis(planes, outputs, axis));
    } else {
      const ops::PoolAxis pool = pool_axis(call, first, false, planes, axis);
      need(planes.axes() < 3 || pool.kernel <= planes.size(axis));
      result.set_axis(planes.slot(axis), planes.size(axis), pool, call.flag(first + 4));
    }
  }
  if (!adaptive && !call.is_none(first + 5)) {
    need(call.integer(first + 5) != 0);
    result.override_divisor(call.integer(first + 5));
  }
  return result;
}

void add_max_pool(Table& table, const std::string& name, int axes, bool adaptive) {
  table.define_floating(name, [=](const Call& call) {
    const Planes planes(call.floating(0).sizes(), axes);
    return planes.maxima(max_windows(call, 1, planes, adaptive), call.floating(0));
  });
  table.define_floating(name + "_backward", [=](const Call& call) -> Results {
    const Planes planes(call.floating(1).sizes(), axes);
    return {planes.maxima_gradient(max_windows(call, 2, planes, adaptive), call.floating(0),
                                   call.tensor(call.size() - 1), call.floating(1))};
  });
}

void add_average_pool(Table& table, const std::string& name, int axes, bool adaptive) {
  table.define_floating(name, [=](const Call& call) -> Results {
    const Planes planes(call.floating(0).sizes(), axes);
    return {planes.averages(averages(call, 1, planes, adaptive), call.floating(0))};
  });
  table.define_floating(name + "_backward", [=](const Call& call) -> Results {
    const Planes planes(call.floating(1).sizes(), axes);
    return {planes.averages_gradient(averages(call, 2, planes, adaptive), call.floating(0),
                                     call.floating(1))};
  });
}

// Where positions collide, the last one wins.
Results unpool(const Call& call, int axes) {
  const Tensor& x = call.floating(0);
  const Tensor& positions = call.tensor(1);
  const Planes planes(x.sizes(), axes);
  need(positions.scalar_type() == at::kLong && positions.sizes() == x.sizes());
  for (int i = 2; i < call.size(); ++i) {
    need(std::ssize(call.integers(i)) == axes);
    for (const int64_t value : for_each_axis(call.integers(i), axes))
      need(value >= (i == 3 ? 1 : 0));
  }
  Sizes sizes(x.sizes().slice(0, x.dim() - axes));
  sizes.append(call.integers(2));
  const Tensor result = x.new_zeros(sizes);
  need_within(positions, 0, planes.flat(result).size(2));
  planes.flat(result).scatter_(2, planes.flat(positions), planes.flat(x));
  return {x.dim() == 4 && axes == 2 ? result.contiguous(x.suggest_memory_format()) : result};
}

// Left to the fallback, a wrong call would be refused as racy before PyTorch could name its fault.
Kernel unpooling(int axes) {
  return [=](const Call& call) {
    try {
      return unpool(call, axes);
    } catch (const Declined&) {
      const Unobserved stock;
      axes == 2 ? at::max_unpool2d(call.tensor(0), call.tensor(1), call.integers(2))
                : at::max_unpool3d(call.tensor(0), call.tensor(1), call.integers(2),
                                   call.integers(3), call.integers(4));
      throw;
    }
  };
}

// Without gradients, PyTorch's max_pool1d would compute by itself, out of the hook's sight.
Results max_pool1d(const Call& call) {
  return {
      std::get<0>(at::max_pool1d_with_indices(call.tensor(0), call.integers(1), call.integers(2),
                                              call.integers(3), call.integers(4), call.flag(5)))};
}

}  // namespace

void add_pooling(Table& table) {
  for (const int axes : {2, 3}) {
    const std::string suffix = std::to_string(axes) + "d";
    add_max_pool(table, "max_pool" + suffix + "_with_indices", axes, false);
    add_max_pool(table, "adaptive_max_pool" + suffix, axes, true);
    add_average_pool(table, "avg_pool" + suffix, axes, false);
    add_average_pool(table, "_adaptive_avg_pool" + suffix, axes, true);
  }
  table.define_floating("max_unpool2d", unpooling(2));
  table.define_floating("max_unpool3d", unpooling(3));
  table.rewrite("max_pool1d", max_pool1d);
}

}  // namespace samebits::bridge

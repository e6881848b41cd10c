// Fractional max pooling, and torchvision's RoI Align.
#include "spec/regions.h"

#include <ATen/ops/cat.h>

#include "torch/support/floating.h"
#include "torch/support/window_shape.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// The call's arguments from `first` on are the kernel's and the output's sizes.
Sizes fractional_sizes(const Call& call, int first, const Tensor& x, const Planes& planes) {
  const Sizes kernel = call.integers(first);
  const Sizes outputs = call.integers(first + 1);
  need(std::ssize(kernel) == planes.axes() && kernel.size() == outputs.size());
  for (int axis = 0; axis < planes.axes(); ++axis) {
    // PyTorch's three-dimensional op wants one spare position.
    const int64_t room = planes.size(axis) - kernel[axis] + (planes.axes() == 2 ? 1 : 0);
    need(kernel[axis] > 0 && outputs[axis] >= 0 && outputs[axis] <= room);
  }
  Sizes sizes(x.sizes().slice(0, x.dim() - planes.axes()));
  sizes.append(outputs);
  return sizes;
}

void add_fractional_pool(Table& table, int axes) {
  const std::string name = "fractional_max_pool" + std::to_string(axes) + "d";
  table.define_floating(name, [=](const Call& call) -> Results {
    const Tensor& x = call.floating(0);
    const Planes planes(x.sizes(), axes);
    const Tensor positions = allocate_as(x, fractional_sizes(call, 1, x, planes), at::kLong);
    const Tensor flat = planes.flat(x);
    Tensor shifts = call.floating(3);
    need(shifts.dim() == 3 && shifts.size(0) >= flat.size(0) && shifts.size(1) == flat.size(1) &&
         shifts.size(2) == axes);
    // Two shifts come as (width, height).
    if (axes == 2) shifts = at::cat({shifts.slice(2, 1), shifts.flip(2)}, 2);
    Point kernel{{1, 1, 1}};
    for (int axis = 0; axis < axes; ++axis) kernel[planes.slot(axis)] = call.integers(1)[axis];
    with_real_type(x, [&]<class T>(T) {
      for_each(device(), positions.numel(), 64,
               FractionalMaxima<T>{as_volume(in<T>(x), axes), in<T>(shifts), kernel,
                                   as_volume(out<int64_t>(positions), axes)});
    });
    return {flat.gather(2, planes.flat(positions)).view(positions.sizes()), positions};
  });
  table.define_floating(name + "_backward", [=](const Call& call) -> Results {
    const Tensor& x = call.floating(1);
    const Planes planes(x.sizes(), axes);
    need(call.floating(0).sizes() == at::IntArrayRef(fractional_sizes(call, 2, x, planes)));
    return {planes.maxima_gradient(call.floating(0), call.tensor(4), x)};
  });
}

// Both ops have the boxes, the scale and the bins as arguments 1 to 4, and end with the sampling
// ratio and `aligned`.
template <class T>
class RegionTables {
 public:
  RegionTables(const Call& call, at::IntArrayRef input_sizes) {
    const Tensor& boxes = call.floating(1);
    need(boxes.dim() == 2 && boxes.size(1) == 5 && input_sizes.size() == 4);
    output_sizes = {boxes.size(0), input_sizes[1], call.integer(3), call.integer(4)};
    need(call.integer(3) > 0 && call.integer(4) > 0 && input_sizes[2] > 0 && input_sizes[3] > 0);
    images = boxes.select(1, 0).to(at::kLong).contiguous();
    // torchvision's own kernel would read outside the input.
    TORCH_CHECK_INDEX(!boxes.is_cpu() || images.clamp(0, input_sizes[0] - 1).equal(images),
                      "roi_align: a box names an image outside the batch of ", input_sizes[0]);
    need_within(images, 0, input_sizes[0]);
    rows = weigh(call, boxes.slice(1, 2, 5, 2), call.integer(3), input_sizes[2]);
    columns = weigh(call, boxes.slice(1, 1, 5, 2), call.integer(4), input_sizes[3]);
  }

  Sizes output_sizes;
  Tensor images;
  RegionAxis<T> rows;
  RegionAxis<T> columns;

 private:
  RegionAxis<T> weigh(const Call& call, const Tensor& ends, int64_t bins, int64_t pixels) {
    const RegionAxis<T> axis{
        out<T>(memory_.emplace_back(ends.new_zeros({ends.size(0), bins, pixels}))),
        out<int64_t>(memory_.emplace_back(allocate_as(ends, {ends.size(0), bins, 2}, at::kLong)))};
    for_each(device(), ends.size(0) * bins, 64,
             RegionWeights<T>{in<T>(ends), static_cast<T>(call.real(2)),
                              call.integer(call.size() - 2), call.flag(call.size() - 1), axis});
    return axis;
  }

  std::vector<Tensor> memory_;
};

Results align_regions(const Call& call) {
  const Tensor& x = call.floating(0);
  return with_real_type(x, [&]<class T>(T) -> Results {
    const RegionTables<T> tables(call, x.sizes());
    const Tensor result = allocate(x, tables.output_sizes);
    for_each(device(), result.numel(), 64,
             RegionSums<T>{in<T>(x), in<int64_t>(tables.images).data, tables.rows, tables.columns,
                           out<T>(result)});
    return {result};
  });
}

Results region_gradient(const Call& call) {
  const Tensor& gradient = call.floating(0);
  const Sizes sizes{call.integer(5), call.integer(6), call.integer(7), call.integer(8)};
  return with_real_type(gradient, [&]<class T>(T) -> Results {
    const RegionTables<T> tables(call, sizes);
    need(gradient.sizes() == at::IntArrayRef(tables.output_sizes));
    const Tensor sums = gradient.new_zeros(sizes, at::kDouble);
    for_each(device(), sizes[0] * sizes[1] * sizes[2], 16 * gradient.size(0),
             RegionGradient<T>{in<T>(gradient), in<int64_t>(tables.images).data, tables.rows,
                               tables.columns, out<double>(sums)});
    return {sums.to(gradient.scalar_type())};
  });
}

}  // namespace

void add_regions(Table& table) {
  add_fractional_pool(table, 2);
  add_fractional_pool(table, 3);
  table.define_floating("torchvision::roi_align", align_regions);
  table.define_floating("torchvision::_roi_align_backward", region_gradient);
}

}  // namespace samebits::bridge

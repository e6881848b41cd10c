// Fractional max pooling, and torchvision's RoI Align.
#include "spec/regions.h"

#include <ATen/ops/cat.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/window_shape.h"

namespace samebits::bridge {
namespace {

Sizes fractional_sizes(const Sizes& kernel, const Sizes& outputs, const Tensor& x,
                       const WindowShape& shape) {
  decline_unless(std::ssize(kernel) == shape.axes() && kernel.size() == outputs.size(),
                 "a kernel size and an output size for each axis");
  for (int axis = 0; axis < shape.axes(); ++axis) {
    // PyTorch's three-dimensional op wants one spare position.
    const int64_t room = shape.size(axis) - kernel[axis] + (shape.axes() == 2 ? 1 : 0);
    decline_unless(kernel[axis] > 0 && outputs[axis] >= 0 && outputs[axis] <= room,
                   "a kernel and an output that fit the input");
  }
  Sizes sizes(x.sizes().slice(0, x.dim() - shape.axes()));
  sizes.append(outputs);
  return sizes;
}

void define_fractional_pool(OpRegistry& registry, int axes) {
  const std::string name = "fractional_max_pool" + std::to_string(axes) + "d";
  registry.define_floating(
      name + "(self, kernel_size, output_size, random_samples)",
      [=](const RealTensor& x, const Sizes& kernel_size, const Sizes& outputs,
          const RealTensor& samples) -> Results {
        const WindowShape shape(x.sizes(), axes);
        const Tensor positions =
            allocate_as(x, fractional_sizes(kernel_size, outputs, x, shape), at::kLong);
        const Tensor flat = shape.flat(x);
        Tensor shifts = samples;
        decline_unless(shifts.dim() == 3 && shifts.size(0) >= flat.size(0) &&
                           shifts.size(1) == flat.size(1) && shifts.size(2) == axes,
                       "a random sample for each channel and axis");
        // Two shifts come as (width, height).
        if (axes == 2) shifts = at::cat({shifts.slice(2, 1), shifts.flip(2)}, 2);
        Point kernel{{1, 1, 1}};
        for (int axis = 0; axis < axes; ++axis) kernel[shape.slot(axis)] = kernel_size[axis];
        with_real_type(x, [&]<class T>(T) {
          for_each(device(), positions.numel(), 64,
                   FractionalMaxima<T>{as_volume(in<T>(x), axes), in<T>(shifts), kernel,
                                       as_volume(out<int64_t>(positions), axes)});
        });
        return {flat.gather(2, shape.flat(positions)).view(positions.sizes()), positions};
      });
  registry.define_floating(
      name + "_backward(grad_output, self, kernel_size, output_size, indices)",
      [=](const RealTensor& gradient, const RealTensor& x, const Sizes& kernel_size,
          const Sizes& outputs, const Tensor& indices) {
        const WindowShape shape(x.sizes(), axes);
        check_gradient_shape(gradient, fractional_sizes(kernel_size, outputs, x, shape));
        return shape.maxima_gradient(gradient, indices, x);
      });
}

struct RegionArguments {
  using Fields = FieldTypes<RealTensor, double, int64_t, int64_t, int64_t, bool>;
  Tensor boxes;
  double scale;
  int64_t bin_rows;
  int64_t bin_columns;
  int64_t sampling_ratio;
  bool aligned;
};

template <class T>
class RegionTables {
 public:
  RegionTables(const RegionArguments& given, at::IntArrayRef input_sizes) {
    const Tensor& boxes = given.boxes;
    decline_unless(boxes.dim() == 2 && boxes.size(1) == 5 && input_sizes.size() == 4,
                   "boxes as [box, 5], and a batch of images");
    output_sizes = {boxes.size(0), input_sizes[1], given.bin_rows, given.bin_columns};
    decline_unless(
        given.bin_rows > 0 && given.bin_columns > 0 && input_sizes[2] > 0 && input_sizes[3] > 0,
        "bins and images that are not empty");
    images = boxes.select(1, 0).to(at::kLong).contiguous();
    // torchvision's own kernel would read outside the input.
    TORCH_CHECK_INDEX(!boxes.is_cpu() || images.clamp(0, input_sizes[0] - 1).equal(images),
                      "roi_align: a box names an image outside the batch of ", input_sizes[0]);
    check_index_range(images, 0, input_sizes[0]);
    rows = weigh(given, boxes.slice(1, 2, 5, 2), given.bin_rows, input_sizes[2]);
    columns = weigh(given, boxes.slice(1, 1, 5, 2), given.bin_columns, input_sizes[3]);
  }

  Sizes output_sizes;
  Tensor images;
  RegionAxis<T> rows;
  RegionAxis<T> columns;

 private:
  RegionAxis<T> weigh(const RegionArguments& given, const Tensor& ends, int64_t bins,
                      int64_t pixels) {
    const RegionAxis<T> axis{
        out<T>(memory_.emplace_back(ends.new_zeros({ends.size(0), bins, pixels}))),
        out<int64_t>(memory_.emplace_back(allocate_as(ends, {ends.size(0), bins, 2}, at::kLong)))};
    for_each(device(), ends.size(0) * bins, 64,
             RegionWeights<T>{in<T>(ends), static_cast<T>(given.scale), given.sampling_ratio,
                              given.aligned, axis});
    return axis;
  }

  std::vector<Tensor> memory_;
};

Results align_regions(const RealTensor& x, const RegionArguments& given) {
  return with_real_type(x, [&]<class T>(T) -> Results {
    const RegionTables<T> tables(given, x.sizes());
    const Tensor result = allocate(x, tables.output_sizes);
    for_each(device(), result.numel(), 64,
             RegionSums<T>{in<T>(x), in<int64_t>(tables.images).data, tables.rows, tables.columns,
                           out<T>(result)});
    return {result};
  });
}

Results region_gradient(const RealTensor& gradient, const RegionArguments& given, int64_t images,
                        int64_t channels, int64_t height, int64_t width) {
  const Sizes sizes{images, channels, height, width};
  return with_real_type(gradient, [&]<class T>(T) -> Results {
    const RegionTables<T> tables(given, sizes);
    check_gradient_shape(gradient, tables.output_sizes);
    const Tensor sums = gradient.new_zeros(sizes, at::kDouble);
    for_each(device(), sizes[0] * sizes[1] * sizes[2], 16 * gradient.size(0),
             RegionGradient<T>{in<T>(gradient), in<int64_t>(tables.images).data, tables.rows,
                               tables.columns, out<double>(sums)});
    return {sums.to(gradient.scalar_type())};
  });
}

const OpModule kRegionOps([](OpRegistry& registry) {
  define_fractional_pool(registry, 2);
  define_fractional_pool(registry, 3);
  const std::string names =
      "rois, spatial_scale, pooled_height, pooled_width, sampling_ratio, aligned";
  registry.define_floating("torchvision::roi_align(input, " + names + ")", align_regions);
  registry.define_floating(
      "torchvision::_roi_align_backward(grad, " + names + ", batch_size, channels, height, width)",
      region_gradient);
});

}  // namespace
}  // namespace samebits::bridge

// grid_sample and its gradients.
#include <ATen/ops/stack.h>

#include "spec/grid.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {
namespace {

struct GridArguments {
  using Fields = FieldTypes<RealTensor, RealTensor, int64_t, int64_t, bool>;
  Tensor input;
  Tensor grid;
  int64_t mode;
  int64_t padding;
  bool align_corners;
};

class GridSampler {
 public:
  GridSampler(const GridArguments& given, int axes)
      : x_(given.input),
        grid_(given.grid.contiguous()),
        mode_(static_cast<GridMode>(given.mode)),
        padding_(static_cast<GridPadding>(given.padding)),
        align_corners_(given.align_corners),
        axes_(axes) {
    decline_unless(given.mode >= 0 && given.mode <= 2 && given.padding >= 0 && given.padding <= 2,
                   "a known mode and padding");
    decline_unless(x_.dim() == axes + 2 && grid_.dim() == x_.dim() && grid_.size(-1) == axes &&
                       grid_.size(0) == x_.size(0),
                   "a grid that fits the input");
    output_sizes_ = {x_.size(0), x_.size(1)};
    for (int axis = 0; axis < axes; ++axis) {
      decline_unless(x_.size(2 + axis) > 0, "an image that is not empty");
      output_sizes_.push_back(grid_.size(1 + axis));
      points_ *= grid_.size(1 + axis);
      taps_ *= taps_per_axis(mode_);
    }
  }

  const Sizes& output_sizes() const { return output_sizes_; }

  // The output, or its derivative by one of the grid's coordinates.
  Tensor sample(int derivative = -1) const {
    const Results taps = taps_for(derivative);
    const Tensor planes = x_.flatten(2);
    Tensor result = allocate(x_, output_sizes_);
    with_real_type(x_, [&]<class T>(T) {
      const int64_t run = x_.is_cpu() ? 256 : 1;
      const TapSums<T> body{
          in<T>(planes), in<int64_t>(taps[0]).data, in<T>(taps[1]).data, points_, taps_,
          run,           out<T>(result).data};
      for_each(device(), x_.size(0) * body.groups() * body.runs(), 4 * run * taps_, body);
    });
    return result;
  }

  // A scatter whose terms are in the order (point, tap), with channels as its rows.
  Tensor input_gradient(const Tensor& gradient) const {
    const Results taps = taps_for(-1);
    const Tensor rows = gradient.flatten(2).transpose(1, 2).contiguous();
    const int64_t pixels = c10::multiply_integers(x_.sizes().slice(2));
    const Sizes sizes{x_.size(0), pixels, x_.size(1)};
    Tensor sums;
    if (x_.is_cpu()) {
      const Tensor firsts = count_up(x_, x_.size(0)).mul_(pixels).view({x_.size(0), 1, 1});
      const Tensor index = taps[0].add(firsts).masked_fill_(taps[0].lt(0), -1);
      const Tensor points = count_up(x_, x_.size(0) * points_).unsqueeze(1).expand({-1, taps_});
      sums = weighted_row_scatter(index.flatten(), x_.size(0) * pixels, points.flatten(),
                                  taps[1].flatten(), rows.flatten(0, 1));
    } else {
      const Tensor terms = rows.unsqueeze(2).mul(taps[1].unsqueeze(3)).flatten(1, 2);
      sums = x_.new_zeros(sizes);
      scatter_fold(Fold::sum, sums, 1, taps[0].flatten(1).unsqueeze(2).expand(terms.sizes()),
                   terms);
    }
    return sums.view(sizes).transpose(1, 2).contiguous().view(x_.sizes());
  }

  Tensor grid_gradient(const Tensor& gradient) const {
    std::vector<Tensor> coordinates;
    coordinates.reserve(axes_);
    for (int axis = 0; axis < axes_; ++axis)
      coordinates.push_back(sample(axis).mul_(gradient).sum(1));
    return at::stack(coordinates, -1);
  }

 private:
  // Sources and weights, as [sample, point, tap].
  Results taps_for(int derivative) const {
    const Sizes sizes{x_.size(0), points_, taps_};
    Results taps{allocate_as(x_, sizes, at::kLong), allocate(x_, sizes)};
    const Point extent{{x_.size(-1), x_.size(-2), x_.size(-3)}};
    with_real_type(x_, [&]<class T>(T) {
      for_each(device(), x_.size(0) * points_, 16 * taps_,
               GridTaps<T>{mode_, padding_, align_corners_, axes_, extent, taps_, in<T>(grid_).data,
                           derivative, out<int64_t>(taps[0]).data, out<T>(taps[1]).data});
    });
    return taps;
  }

  Tensor x_;
  Tensor grid_;
  GridMode mode_;
  GridPadding padding_;
  bool align_corners_;
  int axes_;
  Sizes output_sizes_;
  int64_t points_ = 1;
  int64_t taps_ = 1;
};

const OpModule kGridOps([](OpRegistry& registry) {
  const std::string names = "input, grid, interpolation_mode, padding_mode, align_corners";
  for (const int axes : {2, 3}) {
    const std::string op = "grid_sampler_" + std::to_string(axes) + "d";
    registry.define_floating(c10::str(op, "(", names, ")"), [=](const GridArguments& given) {
      return GridSampler(given, axes).sample();
    });
    registry.define_floating(c10::str(op, "_backward(grad_output, ", names, ", output_mask)"),
                             [=](const RealTensor& gradient, const GridArguments& given,
                                 std::array<bool, 2> output_mask) -> Results {
                               const GridSampler sampler(given, axes);
                               check_gradient_shape(gradient, sampler.output_sizes());
                               return {output_mask[0] ? sampler.input_gradient(gradient) : Tensor(),
                                       sampler.grid_gradient(gradient)};
                             });
  }
});

}  // namespace
}  // namespace samebits::bridge

// grid_sample and its gradients.
#include <ATen/ops/stack.h>

#include "spec/grid.h"
#include "torch/support/floating.h"
#include "torch/support/scatter.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

class GridSampler {
 public:
  // The call's arguments from `first` on are the input, grid, mode, padding and align_corners.
  GridSampler(const Call& call, int first, int axes)
      : x_(call.floating(first)),
        grid_(call.floating(first + 1).contiguous()),
        mode_(static_cast<GridMode>(call.integer(first + 2))),
        padding_(static_cast<GridPadding>(call.integer(first + 3))),
        align_corners_(call.flag(first + 4)),
        axes_(axes) {
    for (const int i : {first + 2, first + 3}) need(call.integer(i) >= 0 && call.integer(i) <= 2);
    need(x_.dim() == axes + 2 && grid_.dim() == x_.dim() && grid_.size(-1) == axes &&
         grid_.size(0) == x_.size(0));
    output_sizes_ = {x_.size(0), x_.size(1)};
    for (int axis = 0; axis < axes; ++axis) {
      need(x_.size(2 + axis) > 0);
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
      for_each(device(), result.numel(), 4 * taps_,
               TapSums<T>{in<T>(planes), in<int64_t>(taps[0]).data, in<T>(taps[1]).data, points_,
                          taps_, out<T>(result).data});
    });
    return result;
  }

  // A scatter whose terms are in the order (point, tap), with channels as its rows.
  Tensor input_gradient(const Tensor& gradient) const {
    const Results taps = taps_for(-1);
    const Tensor terms = gradient.flatten(2)
                             .transpose(1, 2)
                             .contiguous()
                             .unsqueeze(2)
                             .mul(taps[1].unsqueeze(3))
                             .flatten(1, 2);
    const Tensor sums =
        x_.new_zeros({x_.size(0), c10::multiply_integers(x_.sizes().slice(2)), x_.size(1)});
    scatter_fold(Fold::sum, sums, 1, taps[0].flatten(1).unsqueeze(2).expand(terms.sizes()), terms);
    return sums.transpose(1, 2).contiguous().view(x_.sizes());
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
      for_each(device(), taps[0].numel(), 64,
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

}  // namespace

void add_grids(Table& table) {
  for (const int axes : {2, 3}) {
    const std::string name = "grid_sampler_" + std::to_string(axes) + "d";
    table.define_floating(
        name, [=](const Call& call) -> Results { return {GridSampler(call, 0, axes).sample()}; });
    table.define_floating(name + "_backward", [=](const Call& call) -> Results {
      const GridSampler sampler(call, 1, axes);
      const Tensor& gradient = call.floating(0);
      need(gradient.sizes() == at::IntArrayRef(sampler.output_sizes()));
      return {call.flag(6, 0) ? sampler.input_gradient(gradient) : Tensor(),
              sampler.grid_gradient(gradient)};
    });
  }
}

}  // namespace samebits::bridge

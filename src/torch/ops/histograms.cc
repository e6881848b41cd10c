// Counting values in bins. Counts are exact, and weights are chain-summed in the values' order.
#include <ATen/ops/linspace.h>
#include <ATen/ops/searchsorted.h>

#include "torch/support/op_registry.h"
#include "torch/support/ordering.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {
namespace {

using BinRange = std::optional<std::vector<double>>;

// As [point, axis].
Tensor as_points(const Tensor& x) {
  decline_unless(x.dim() >= 2 && x.size(-1) > 0, "points with at least one coordinate");
  return x.flatten(0, -2);
}

// Without a range, the bins span the points, or 0 to 1 if there are none.
Results equal_bin_edges(const Tensor& points, const Sizes& bins, const BinRange& range) {
  const int64_t axes = points.size(1);
  decline_unless(std::ssize(bins) == axes && (!range.has_value() || std::ssize(*range) == 2 * axes),
                 "a number of bins and a range for each coordinate");
  Results edges;
  for (int64_t axis = 0; axis < axes; ++axis) {
    double low = 0;
    double high = 1;
    if (range.has_value()) {
      low = (*range)[2 * axis];
      high = (*range)[2 * axis + 1];
    } else if (points.numel() > 0) {
      low = points.select(1, axis).min().item<double>();
      high = points.select(1, axis).max().item<double>();
    }
    decline_unless(bins[axis] > 0 && std::isfinite(low) && std::isfinite(high) && low <= high,
                   "at least one bin, and a finite range");
    const double margin = low == high ? 0.5 : 0;
    edges.push_back(at::linspace(low - margin, high + margin, bins[axis] + 1, points.options()));
  }
  return edges;
}

// A bin holds its lower edge, and the last holds both.
Tensor histogram_of(const Tensor& x, at::TensorList edges, const Tensor& weights, bool density) {
  const Tensor points = as_points(x);
  decline_unless(x.is_cpu() && std::ssize(edges) == points.size(1),
                 "edges for each coordinate, on the CPU");
  decline_unless(!weights.defined() || weights.sizes() == x.sizes().slice(0, x.dim() - 1),
                 "a weight for each point");
  Sizes sizes;
  Tensor cells = points.new_zeros({points.size(0)}, at::kLong);
  const Tensor inside = cells.new_ones(cells.sizes(), at::kBool);
  for (const Tensor& along : edges) {
    decline_unless(along.dim() == 1 && along.numel() > 1 && along.dtype() == x.dtype(),
                   "two or more edges of the input's type");
    const Tensor values = points.select(1, std::ssize(sizes)).contiguous();
    sizes.push_back(along.numel() - 1);
    cells = at::searchsorted(along.slice(0, 1, -1).contiguous(), values, false, true)
                .add_(cells, sizes.back());
    inside.logical_and_(values.ge(along[0])).logical_and_(values.le(along[-1]));
  }
  const int64_t count = c10::multiply_integers(sizes);
  Tensor totals = x.new_zeros(sizes);
  if (weights.defined()) {
    scatter_fold(Fold::sum, totals.view({count}), 0, cells.where(inside, -1), weights.flatten());
  } else {
    totals.view({count}).copy_(
        occurrences(cells.where(inside, count), count + 1).narrow(0, 0, count));
  }
  if (!density) return totals;
  totals.div_(totals.sum());
  for (int64_t axis = 0; axis < std::ssize(edges); ++axis)
    totals.transpose(axis, -1).div_(edges[axis].diff());
  return totals;
}

Results flat_histogram(const Tensor& x, const Tensor& edges, const Tensor& weights, bool density) {
  decline_unless(!weights.defined() || weights.numel() == x.numel(), "a weight for each value");
  const Tensor flat_weights = weights.defined() ? weights.flatten() : weights;
  return {histogram_of(x.reshape({x.numel(), 1}), edges, flat_weights, density), edges.clone()};
}

void define_histograms(OpRegistry& registry) {
  registry.define(
      "histogram.bins_tensor(self, bins, weight, density)",
      [](const RealTensor& x, const RealTensor& edges, const OptionalRealTensor& weights,
         bool density) { return flat_histogram(x, edges, weights, density); });
  registry.define("histogram.bin_ct(self, bins, range, weight, density)",
                  [](const RealTensor& x, const Sizes& bins, const BinRange& range,
                     const OptionalRealTensor& weights, bool density) {
                    const Results edges = equal_bin_edges(x.reshape({x.numel(), 1}), bins, range);
                    return flat_histogram(x, edges[0], weights, density);
                  });
  registry.define(
      "_histogramdd_bin_edges(self, bins, range; weight, density)",
      [](const Call& call, const RealTensor& x, const Sizes& bins, const BinRange& range) {
        decline_unless(call.form() == Form::functional, "no destination");
        return equal_bin_edges(as_points(x), bins, range);
      });
  registry.define("_histogramdd_from_bin_cts(self, bins, range, weight, density)",
                  [](const RealTensor& x, const Sizes& bins, const BinRange& range,
                     const OptionalRealTensor& weights, bool density) {
                    return histogram_of(x, equal_bin_edges(as_points(x), bins, range), weights,
                                        density);
                  });
  registry.define(
      "_histogramdd_from_bin_tensors(self, bins, weight, density)",
      [](const RealTensor& x, const std::vector<Tensor>& edges, const OptionalRealTensor& weights,
         bool density) { return histogram_of(x, edges, weights, density); });
}

Results count_in_bins(const RealTensor& values, int64_t bins, double low, double high) {
  const Tensor x = values.flatten().contiguous();
  if (low == high && x.numel() > 0) {
    low = x.min().item<double>();
    high = x.max().item<double>();
  }
  if (low == high) {
    low -= 1;
    high += 1;
  }
  decline_unless(bins > 0 && std::isfinite(low) && std::isfinite(high) && low < high,
                 "at least one bin, and a finite range");
  const Tensor bin = allocate_as(x, x.sizes(), at::kLong);
  with_real_type(x, [&]<class T>(T) {
    for_each(device(), x.numel(), 8,
             BinOf<T>{in<T>(x).data, static_cast<T>(low), static_cast<T>(high), bins,
                      out<int64_t>(bin).data});
  });
  return {occurrences(bin, bins + 1).narrow(0, 0, bins).to(x.scalar_type())};
}

// Only PyTorch's CUDA kernel takes them, and it finds their bins by integer division.
bool counts_integers(const Tensor& values) {
  return at::isIntegralType(values.scalar_type(), /*includeBool=*/false);
}

Results weigh_bins(const Tensor& bins, const OptionalTensor& given, int64_t minlength) {
  decline_unless(given.defined() && given.sizes() == bins.sizes() && bins.numel() > 0,
                 "a weight for each value");
  const Tensor weights = given.scalar_type() == at::kFloat ? Tensor(given) : given.to(at::kDouble);
  const Tensor sums = weights.new_zeros(bins.bincount({}, minlength).sizes());
  scatter_fold(Fold::sum, sums, 0, bins.to(at::kLong), weights);
  return {sums};
}

// Integer weights too are added as floats.
bool has_no_weights(const Tensor& bins, const OptionalTensor& weights) {
  return !weights.defined() || bins.numel() == 0;
}

const OpModule kHistogramOps([](OpRegistry& registry) {
  define_histograms(registry);
  registry.define(
      "histc(self, bins, min, max)",
      {.kernel = count_in_bins, .dtypes = DtypeSupport::floating, .is_exact = counts_integers});
  registry.define("bincount(self, weights, minlength)",
                  {.kernel = weigh_bins, .is_exact = has_no_weights});
});

}  // namespace
}  // namespace samebits::bridge

#include "torch/support/window_shape.h"

#include "torch/support/floating.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {

void WindowShape::run(const composite::Windows& windows, const Tensor& x, const Tensor& result,
                 const Tensor& positions) const {
  if (x.scalar_type() == at::kFloat) {
    return composite::window_maxima(device(), windows, read(x), write(result),
                              out<int64_t>(positions).data);
  }
  Float64Windows body{as_volume(in<double>(x), axes_),
                      as_volume(out<double>(result), axes_),
                      {},
                      out<int64_t>(positions).data};
  std::vector<Tensor> tables;
  const auto keep = [&]<class T>(const std::vector<T>& values) {
    return in<T>(tables.emplace_back(upload(x, values))).data;
  };
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    const composite::Taps& taps = windows[axis];
    body.taps[axis] = {keep(taps.starts()), keep(taps.sources()), keep(taps.wide_weights())};
  }
  for_each(device(), result.numel(), 64, body);
}

Tensor WindowShape::sums(const composite::Windows& windows, const Tensor& x) const {
  Tensor result = new_output(x, windows);
  run(windows, x, result);
  return result;
}

Tensor WindowShape::sums_gradient(const composite::Windows& windows, const Tensor& d_out,
                             const Tensor& like) const {
  check_gradient(d_out, windows);
  Tensor d_x = new_input(like);
  run({windows[0].transposed(), windows[1].transposed(), windows[2].transposed()}, d_out, d_x);
  return d_x;
}

Tensor WindowShape::float64_divisors(const composite::Averages& pool, const Tensor& like) const {
  const Sizes ones(axes_ + 1, 1);
  return WindowShape(ones, axes_).sums(pool.divisors, like.new_ones(ones));
}

Tensor WindowShape::averages(const composite::Averages& pool, const Tensor& x) const {
  if (x.scalar_type() == at::kDouble) return sums(pool.windows, x).div_(float64_divisors(pool, x));
  Tensor result = new_output(x, pool.windows);
  composite::window_averages(device(), pool, read(x), write(result));
  return result;
}

Tensor WindowShape::averages_gradient(const composite::Averages& pool, const Tensor& d_out,
                                 const Tensor& like) const {
  check_gradient(d_out, pool.windows);
  if (like.scalar_type() == at::kDouble) {
    return sums_gradient(pool.windows, d_out.div(float64_divisors(pool, like)), like);
  }
  Tensor d_x = new_input(like);
  composite::window_averages_gradient(device(), pool, read(d_out), write(d_x));
  return d_x;
}

Results WindowShape::maxima(const composite::Windows& windows, const Tensor& x) const {
  Results results{new_output(x, windows), new_output(x, windows, at::kLong)};
  run(windows, x, results[0], results[1]);
  return results;
}

Tensor WindowShape::maxima_gradient(const Tensor& d_out, const Tensor& positions,
                               const Tensor& like) const {
  decline_unless(positions.scalar_type() == at::kLong && positions.sizes() == d_out.sizes(), "an int64 index for each output");
  Tensor d_x = new_input(like);
  check_index_range(positions, 0, flat(d_x).size(2));
  if (like.scalar_type() == at::kDouble) {
    scatter_fold(Fold::sum, flat(d_x.zero_()), 2, flat(positions), flat(d_out));
  } else {
    composite::window_maxima_gradient(device(), in(flat(d_out)), in<int64_t>(flat(positions)),
                                out(flat(d_x)));
  }
  return d_x;
}

Tensor WindowShape::maxima_gradient(const composite::Windows& windows, const Tensor& d_out,
                               const Tensor& positions, const Tensor& like) const {
  check_gradient(d_out, windows);
  decline_unless(positions.scalar_type() == at::kLong && positions.sizes() == d_out.sizes(), "an int64 index for each output");
  if (like.is_cuda() && like.scalar_type() == at::kFloat) {
    Tensor d_x = new_input(like);
    if (composite::gather_window_maxima_gradient(device(), windows, read(d_out),
                                           as_volume(in<int64_t>(positions), axes_), write(d_x))) {
      return d_x;
    }
  }
  return maxima_gradient(d_out, positions, like);
}

}  // namespace samebits::bridge

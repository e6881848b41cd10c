#include "torch/support/window_shape.h"

#include "torch/support/floating.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {

void Planes::run(const ops::Windows& windows, const Tensor& x, const Tensor& result,
                 const Tensor& positions) const {
  if (x.scalar_type() == at::kFloat) {
    return ops::window_maxima(device(), windows, read(x), write(result),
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
    const ops::Taps& taps = windows[axis];
    body.taps[axis] = {keep(taps.starts()), keep(taps.sources()), keep(taps.wide_weights())};
  }
  for_each(device(), result.numel(), 64, body);
}

Tensor Planes::sums(const ops::Windows& windows, const Tensor& x) const {
  Tensor result = new_output(x, windows);
  run(windows, x, result);
  return result;
}

Tensor Planes::sums_gradient(const ops::Windows& windows, const Tensor& d_out,
                             const Tensor& like) const {
  check_gradient(d_out, windows);
  Tensor d_x = new_input(like);
  run({windows[0].transposed(), windows[1].transposed(), windows[2].transposed()}, d_out, d_x);
  return d_x;
}

Tensor Planes::float64_divisors(const ops::Averages& pool, const Tensor& like) const {
  const Sizes ones(axes_ + 1, 1);
  return Planes(ones, axes_).sums(pool.divisors, like.new_ones(ones));
}

Tensor Planes::averages(const ops::Averages& pool, const Tensor& x) const {
  if (x.scalar_type() == at::kDouble) return sums(pool.windows, x).div_(float64_divisors(pool, x));
  Tensor result = new_output(x, pool.windows);
  ops::window_averages(device(), pool, read(x), write(result));
  return result;
}

Tensor Planes::averages_gradient(const ops::Averages& pool, const Tensor& d_out,
                                 const Tensor& like) const {
  check_gradient(d_out, pool.windows);
  if (like.scalar_type() == at::kDouble) {
    return sums_gradient(pool.windows, d_out.div(float64_divisors(pool, like)), like);
  }
  Tensor d_x = new_input(like);
  ops::window_averages_gradient(device(), pool, read(d_out), write(d_x));
  return d_x;
}

Results Planes::maxima(const ops::Windows& windows, const Tensor& x) const {
  Results results{new_output(x, windows), new_output(x, windows, at::kLong)};
  run(windows, x, results[0], results[1]);
  return results;
}

Tensor Planes::maxima_gradient(const Tensor& d_out, const Tensor& positions,
                               const Tensor& like) const {
  need(positions.scalar_type() == at::kLong && positions.sizes() == d_out.sizes());
  Tensor d_x = new_input(like);
  need_within(positions, 0, flat(d_x).size(2));
  if (like.scalar_type() == at::kDouble) {
    scatter_fold(Fold::sum, flat(d_x.zero_()), 2, flat(positions), flat(d_out));
  } else {
    ops::window_maxima_gradient(device(), in(flat(d_out)), in<int64_t>(flat(positions)),
                                out(flat(d_x)));
  }
  return d_x;
}

Tensor Planes::maxima_gradient(const ops::Windows& windows, const Tensor& d_out,
                               const Tensor& positions, const Tensor& like) const {
  check_gradient(d_out, windows);
  need(positions.scalar_type() == at::kLong && positions.sizes() == d_out.sizes());
  if (like.is_cuda() && like.scalar_type() == at::kFloat) {
    Tensor d_x = new_input(like);
    if (ops::gather_window_maxima_gradient(device(), windows, read(d_out),
                                           as_volume(in<int64_t>(positions), axes_), write(d_x))) {
      return d_x;
    }
  }
  return maxima_gradient(d_out, positions, like);
}

}  // namespace samebits::bridge

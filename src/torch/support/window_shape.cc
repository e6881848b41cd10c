#include "torch/support/window_shape.h"

#include "torch/support/floating.h"

namespace samebits::bridge {

Tensor WindowShape::sums(const composite::Windows& windows, const Tensor& x) const {
  Tensor result = new_output(x, windows);
  with_real_type(x, [&]<class T>(T) {
    composite::window_sums(device(), windows, read<T>(x), write<T>(result));
  });
  return result;
}

Tensor WindowShape::sums_gradient(const composite::Windows& windows, const Tensor& d_out,
                                  const Tensor& like) const {
  check_gradient(d_out, windows);
  Tensor d_x = new_input(like);
  with_real_type(like, [&]<class T>(T) {
    composite::window_sums_gradient(device(), windows, read<T>(d_out), write<T>(d_x));
  });
  return d_x;
}

Tensor WindowShape::averages(const composite::Averages& pool, const Tensor& x) const {
  Tensor result = new_output(x, pool.windows);
  with_real_type(x, [&]<class T>(T) {
    composite::window_averages(device(), pool, read<T>(x), write<T>(result));
  });
  return result;
}

Tensor WindowShape::averages_gradient(const composite::Averages& pool, const Tensor& d_out,
                                      const Tensor& like) const {
  check_gradient(d_out, pool.windows);
  Tensor d_x = new_input(like);
  with_real_type(like, [&]<class T>(T) {
    composite::window_averages_gradient(device(), pool, read<T>(d_out), write<T>(d_x));
  });
  return d_x;
}

Results WindowShape::maxima(const composite::Windows& windows, const Tensor& x) const {
  Results results{new_output(x, windows), new_output(x, windows, at::kLong)};
  with_real_type(x, [&]<class T>(T) {
    composite::window_maxima(device(), windows, read<T>(x), write<T>(results[0]),
                             out<int64_t>(results[1]).data);
  });
  return results;
}

Tensor WindowShape::maxima_gradient(const Tensor& d_out, const Tensor& positions,
                                    const Tensor& like) const {
  decline_unless(positions.scalar_type() == at::kLong && positions.sizes() == d_out.sizes(),
                 "an int64 index for each output");
  Tensor d_x = new_input(like);
  check_index_range(positions, 0, flat(d_x).size(2));
  with_real_type(like, [&]<class T>(T) {
    composite::window_maxima_gradient(device(), in<T>(flat(d_out)), in<int64_t>(flat(positions)),
                                      out<T>(flat(d_x)));
  });
  return d_x;
}

Tensor WindowShape::maxima_gradient(const composite::Windows& windows, const Tensor& d_out,
                                    const Tensor& positions, const Tensor& like) const {
  check_gradient(d_out, windows);
  decline_unless(positions.scalar_type() == at::kLong && positions.sizes() == d_out.sizes(),
                 "an int64 index for each output");
  if (like.is_cuda() && like.scalar_type() == at::kFloat) {
    Tensor d_x = new_input(like);
    if (composite::gather_window_maxima_gradient(device(), windows, read<float>(d_out),
                                                 read<int64_t>(positions), write<float>(d_x))) {
      return d_x;
    }
  }
  return maxima_gradient(d_out, positions, like);
}

}  // namespace samebits::bridge

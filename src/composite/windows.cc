#include "composite/windows.h"

#include "composite/pointwise.h"
#include "spec/scatter.h"

namespace samebits::composite {
namespace {

template <class Count>
Taps divisor_taps(int64_t outputs, Count count) {
  return {1, outputs, [&](int64_t i, auto add) { add(0, static_cast<float>(count(i))); }};
}

// out = x / divisors. The window kernel builds their plane on the device, from a single 1.
template <class T>
void divide(const Device& device, const Averages& averages, const Input<T>& x,
            const Output<T>& out) {
  const Scratch<T> one(device, Layout::contiguous({1, 1, 1, 1, 1}));
  const Scratch<T> plane(device, Layout::contiguous({1, 1, x.size(2), x.size(3), x.size(4)}));
  map(device, Function::identity, one, {1.0});
  window_sums(device, averages.divisors, one, plane);
  map(device, Function::divide, out, {x, plane});
}

Windows transposed(const Windows& windows) {
  return {windows[0].transposed(), windows[1].transposed(), windows[2].transposed()};
}

template <class T>
WindowArgs<T> window_args(const Windows& windows, const Input<T>& x, const Output<T>& out,
                          int64_t* positions = nullptr) {
  return {x,
          out,
          {windows[0].template arrays<T>(), windows[1].template arrays<T>(),
           windows[2].template arrays<T>()},
          positions};
}

template <class T>
bool try_averages(const Device& device, const Averages& averages, const WindowArgs<T>& sums,
                  bool is_gradient) {
  const auto along = [&](int axis) { return averages.divisors[axis].template arrays<T>().weights; };
  return device.try_run(WindowAverageArgs<T>{sums, {along(0), along(1), along(2)}, is_gradient});
}

}  // namespace

template <class T>
void window_sums(const Device& device, const Windows& windows, const Input<T>& x,
                 const Output<T>& out) {
  window_maxima(device, windows, x, out, nullptr);
}

template <class T>
void window_sums_gradient(const Device& device, const Windows& windows, const Input<T>& d_out,
                          const Output<T>& d_x) {
  window_sums(device, transposed(windows), d_out, d_x);
}

template <class T>
void window_maxima(const Device& device, const Windows& windows, const Input<T>& x,
                   const Output<T>& out, int64_t* positions) {
  device.run(window_args(windows, x, out, positions));
}

template <class T>
bool gather_window_maxima_gradient(const Device& device, const Windows& windows,
                                   const Input<T>& d_out, const View<const int64_t>& positions,
                                   const Output<T>& d_x) {
  return device.try_run(
      WindowMaximaGradientArgs<T>{window_args(transposed(windows), d_out, d_x), positions});
}

template <class T>
void window_maxima_gradient(const Device& device, const Input<T>& d_out,
                            const View<const int64_t>& positions, const Output<T>& d_x) {
  constexpr uint32_t kPlane = 0b100;
  const ScatterArgs<T> scatter{lines_of(d_x, kPlane), lines_of(d_out, kPlane),
                               lines_of(positions, kPlane)};
  if (device.try_run(ScatterOntoZerosArgs<T>{scatter})) return;
  map(device, Function::identity, d_x, {0.0});
  device.run(scatter);
}

void Averages::set_axis(int axis, Taps taps) {
  divisors[axis] = divisor_taps(taps.outputs(), [&](int64_t i) { return taps.count(i); });
  windows[axis] = std::move(taps);
}

void Averages::set_axis(int axis, int64_t inputs, const PoolAxis& pool, bool count_padding) {
  set_axis(axis, pool_taps(inputs, pool));
  if (!count_padding) return;
  divisors[axis] = divisor_taps(windows[axis].outputs(), [&](int64_t i) {
    return lesser(pool.kernel, inputs + 2 * pool.padding - i * pool.stride);
  });
}

void Averages::override_divisor(int64_t divisor) {
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    divisors[axis] =
        divisor_taps(windows[axis].outputs(), [&](int64_t) { return axis == 0 ? divisor : 1; });
  }
}

template <class T>
void window_averages(const Device& device, const Averages& averages, const Input<T>& x,
                     const Output<T>& out) {
  if (try_averages(device, averages, window_args(averages.windows, x, out), false)) return;
  window_sums(device, averages.windows, x, out);
  divide(device, averages, out, out);
}

template <class T>
void window_averages_gradient(const Device& device, const Averages& averages, const Input<T>& d_out,
                              const Output<T>& d_x) {
  const Windows windows = transposed(averages.windows);
  if (try_averages(device, averages, window_args(windows, d_out, d_x), true)) return;
  const Scratch<T> shares(device, d_out.layout);
  divide(device, averages, d_out, shares);
  window_sums(device, windows, shares, d_x);
}

SAMEBITS_INSTANTIATE(window_sums)
SAMEBITS_INSTANTIATE(window_sums_gradient)
SAMEBITS_INSTANTIATE(window_maxima)
SAMEBITS_INSTANTIATE(gather_window_maxima_gradient)
SAMEBITS_INSTANTIATE(window_maxima_gradient)
SAMEBITS_INSTANTIATE(window_averages)
SAMEBITS_INSTANTIATE(window_averages_gradient)

}  // namespace samebits::composite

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
void divide(const Device& device, const Averages& averages, const Input& x, const Output& out) {
  const Scratch<> one(device, Layout::contiguous({1, 1, 1, 1, 1}));
  const Scratch<> plane(device, Layout::contiguous({1, 1, x.size(2), x.size(3), x.size(4)}));
  map(device, Function::identity, one, {1.0});
  window_sums(device, averages.divisors, one, plane);
  map(device, Function::divide, out, {x, plane});
}

Windows transposed(const Windows& windows) {
  return {windows[0].transposed(), windows[1].transposed(), windows[2].transposed()};
}

WindowArgs window_args(const Windows& windows, const Input& x, const Output& out,
                       int64_t* positions = nullptr) {
  return {x, out, {windows[0].arrays(), windows[1].arrays(), windows[2].arrays()}, positions};
}

bool try_averages(const Device& device, const Averages& averages, const WindowArgs& sums,
                  bool is_gradient) {
  const auto along = [&](int axis) { return averages.divisors[axis].arrays().weights; };
  return device.try_run(WindowAverageArgs{sums, {along(0), along(1), along(2)}, is_gradient});
}

}  // namespace

void window_sums(const Device& device, const Windows& windows, const Input& x, const Output& out) {
  window_maxima(device, windows, x, out, nullptr);
}

void window_sums_gradient(const Device& device, const Windows& windows, const Input& d_out,
                          const Output& d_x) {
  window_sums(device, transposed(windows), d_out, d_x);
}

void window_maxima(const Device& device, const Windows& windows, const Input& x, const Output& out,
                   int64_t* positions) {
  device.run(window_args(windows, x, out, positions));
}

bool gather_window_maxima_gradient(const Device& device, const Windows& windows, const Input& d_out,
                                   const View<const int64_t>& positions, const Output& d_x) {
  return device.try_run(
      WindowMaximaGradientArgs{window_args(transposed(windows), d_out, d_x), positions});
}

void window_maxima_gradient(const Device& device, const Input& d_out,
                            const View<const int64_t>& positions, const Output& d_x) {
  constexpr uint32_t kPlane = 0b100;
  map(device, Function::identity, d_x, {0.0});
  device.run(
      ScatterArgs{lines_of(d_x, kPlane), lines_of(d_out, kPlane), lines_of(positions, kPlane)});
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

void window_averages(const Device& device, const Averages& averages, const Input& x,
                     const Output& out) {
  if (try_averages(device, averages, window_args(averages.windows, x, out), false)) return;
  window_sums(device, averages.windows, x, out);
  divide(device, averages, out, out);
}

void window_averages_gradient(const Device& device, const Averages& averages, const Input& d_out,
                              const Output& d_x) {
  const Windows windows = transposed(averages.windows);
  if (try_averages(device, averages, window_args(windows, d_out, d_x), true)) return;
  const Scratch<> shares(device, d_out.layout);
  divide(device, averages, d_out, shares);
  window_sums(device, windows, shares, d_x);
}

}  // namespace samebits::composite

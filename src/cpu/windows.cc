// Pooling and interpolation, as sums or maxima over tables of taps.
//
// A vector's worth of planes is transposed to [position, lane], so that simd/windows.cc walks each
// window once for all of them.
#include <vector>

#include "cpu/buffer.h"
#include "cpu/copy.h"
#include "cpu/cursor.h"
#include "cpu/window_rows.h"

namespace samebits::cpu {
namespace {

// Bounds each thread's transposed planes, and keeps positions within int32.
constexpr int64_t kLargestTunedPlane = 1 << 20;

template <class T>
int64_t most_taps(const WindowArgs<T>& args, int axis) {
  const int64_t* starts = args.taps[axis].starts;
  int64_t most = 1;
  for (int64_t i = 0; i < args.out.size(2 + axis); ++i)
    most = std::max(most, starts[i + 1] - starts[i]);
  return most;
}

std::vector<int64_t> offsets_of(const Layout& layout) {
  const Layout merged = layout.merged();
  std::vector<int64_t> offsets(merged.count());
  Cursor(merged, 0).take_offsets(merged.count(), offsets.data());
  return offsets;
}

// Some rows of the output, and the positions in a plane that they write and read.
template <class T>
struct Band {
  WindowArgs<T> args;
  int64_t first_output;
  int64_t first_input;
  int64_t inputs;
};

template <class T>
Band<T> band_of(const WindowArgs<T>& args, int64_t index, int64_t bands) {
  if (bands == 1) return {args, 0, 0, plane_size(args.x)};
  const int64_t top = args.out.size(3) * index / bands;
  const int64_t bottom = args.out.size(3) * (index + 1) / bands;
  Band<T> band{args, top * args.out.size(4), 0, 0};
  band.args.out = args.out.narrow(3, top, bottom - top);
  band.args.taps[1].starts += top;
  const AxisTaps<T>& taps = args.taps[1];
  const int64_t* end = taps.sources + taps.starts[bottom];
  const auto [low, high] = std::minmax_element(taps.sources + taps.starts[top], end);
  if (low == end) return band;
  band.first_input = *low * args.x.size(4);
  band.inputs = (*high + 1 - *low) * args.x.size(4);
  return band;
}

template <class T>
void run_tuned(const Machine& machine, const WindowArgs<T>& args, int64_t window) {
  constexpr uint32_t kPlaneDims = 0b11100;
  const Simd& simd = *machine.simd;
  const int64_t lanes = simd.loops<T>().lanes;
  const int64_t inputs = plane_size(args.x);
  const int64_t outputs = plane_size(args.out);
  const auto x_planes = offsets_of(args.x.layout.subset(~kPlaneDims));
  const auto x_points = offsets_of(args.x.layout.subset(kPlaneDims));
  const auto out_planes = offsets_of(args.out.layout.subset(~kPlaneDims));
  const auto out_points = offsets_of(args.out.layout.subset(kPlaneDims));
  const auto vectors = offsets_of({{inputs, lanes}});
  const auto planes = static_cast<int64_t>(x_planes.size());
  const int64_t plane_vectors = ceil_div(planes, lanes);
  // With too few planes for the threads, two-dimensional ones are cut into bands of rows.
  const int64_t height = args.out.size(3);
  const bool flat = args.x.size(2) == 1 && args.out.size(2) == 1;
  const int64_t bands = flat ? lesser(height, ceil_div(machine.pool.threads(), plane_vectors)) : 1;
  const int64_t work = (inputs * lanes + outputs * (lanes + window)) / bands;
  parallel_ranges(machine.pool, plane_vectors * bands, work, [&](int64_t begin, int64_t end) {
    const Buffer<T> x = allocate<T>(inputs * lanes);
    const Buffer<T> out = allocate<T>(outputs * lanes);
    const Buffer<T> positions = allocate<T>(args.positions == nullptr ? 0 : outputs * lanes);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task / bands * lanes;
      const int64_t count = lesser(lanes, planes - first);
      const Band<T> band = band_of(args, task % bands, bands);
      if (count < lanes) std::fill_n(&x[band.first_input * lanes], band.inputs * lanes, T(0));
      simd.storage<T>().pack({x.get(), vectors.data() + band.first_input},
                             {args.x.data, x_points.data() + band.first_input}, band.inputs,
                             &x_planes[first], count);
      simd.loops<T>().window_planes(band.args, x.get(), out.get(), positions.get());
      const int64_t* band_points = &out_points[band.first_output];
      for (int64_t at = 0, size = plane_size(band.args.out); at < size; at += kMaxSpread) {
        const int64_t points = lesser(kMaxSpread, size - at);
        spread(simd, args.out.data, {band_points + at, &out_planes[first]}, &out[at * lanes], lanes,
               points, count);
        for (int64_t lane = 0; args.positions != nullptr && lane < count; ++lane) {
          int64_t* plane = args.positions + out_planes[first + lane];
          for (int64_t i = at; i < at + points; ++i) {
            plane[band_points[i]] = bit_cast<BitsOf<T>>(positions[i * lanes + lane]);
          }
        }
      }
    }
  });
}

}  // namespace

template <class T>
void run(const Machine& machine, const WindowArgs<T>& args) {
  if (args.out.layout.count() == 0) return;
  const int64_t row_taps = most_taps(args, 0) * most_taps(args, 1);
  const int64_t window = row_taps * most_taps(args, 2);
  const int64_t plane = plane_size(args.out);
  if (machine.simd != nullptr && window <= kChainLength && plane_size(args.x) > 0) {
    const bool is_large = std::max(plane, plane_size(args.x)) > kLargestTunedPlane;
    const bool has_few = 2 * args.x.size(0) * args.x.size(1) <= machine.simd->loops<T>().lanes;
    if (args.positions == nullptr && (is_large || has_few) &&
        try_window_rows(machine, args, row_taps))
      return;
    if (!is_large) return run_tuned(machine, args, window);
  }
  const int64_t channels = args.out.size(1);
  parallel_each(machine.pool, args.out.layout.count(), 4 * window, [&](int64_t element) {
    spec::window_element(args, element / plane / channels, element / plane % channels,
                         point_in(args.out, element % plane));
  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, WindowArgs)

}  // namespace samebits::cpu

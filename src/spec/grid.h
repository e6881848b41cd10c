// Sampling an image at the points of a grid, as bodies for `for_each`.
#pragma once

#include "spec/convolution.h"
#include "spec/map.h"

namespace samebits {

// Both in PyTorch's numbering.
enum class GridMode : std::uint8_t { linear, nearest, cubic };
enum class GridPadding : std::uint8_t { zeros, border, reflection };

namespace spec {

// Keys' cubic kernel with the parameter `a`, at a distance from 0 to 2.
template <class T>
SAMEBITS_INLINE T cubic_weight(T distance, T a) {
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

template <class T>
SAMEBITS_INLINE T cubic_slope(T distance, T a) {
  return distance <= 1 ? (3 * (a + 2) * distance - 2 * (a + 3)) * distance
                       : (3 * a * distance - 10 * a) * distance + 8 * a;
}

}  // namespace spec

SAMEBITS_INLINE int taps_per_axis(GridMode mode) {
  if (mode == GridMode::nearest) return 1;
  return mode == GridMode::linear ? 2 : 4;
}

// The taps of each point in row-major order, over points. Arrays are contiguous.
template <class T>
struct GridTaps {
  GridMode mode;
  GridPadding padding;
  bool align_corners;
  int axes;
  Point sizes;  // from the last axis to the first, as a grid's coordinates are
  int64_t taps;
  const T* grid;
  int derivative;    // the coordinate by which the weights are differentiated, or -1
  int64_t* sources;  // row-major positions, and -1 outside
  T* weights;

  // A position in pixels, and its derivative by the grid's coordinate.
  struct Position {
    T at;
    T slope;
  };

  struct AxisTap {
    int64_t index;  // -1 outside
    T weight;
  };

  SAMEBITS_INLINE Position padded(Position x, T size) const {
    if (padding == GridPadding::zeros) return x;
    const T low = align_corners ? 0 : T(-0.5);
    const T span = align_corners ? size - 1 : size;
    if (padding == GridPadding::reflection && span > 0) {
      const T within = spec::wide::fmod(spec::abs(x.at - low), 2 * span);
      const bool flipped = within >= span;
      x = {(flipped ? 2 * span - within : within) + low,
           flipped == (x.at < low) ? x.slope : -x.slope};
    }
    if (!(x.at > 0)) return {0, 0};
    return x.at < size - 1 ? x : Position{size - 1, 0};
  }

  SAMEBITS_INLINE void operator()(int64_t point) const {
    // The usual case gets a copy without loops.
    if (mode == GridMode::linear && axes == 2) return fill(point, GridMode::linear, 2);
    fill(point, mode, axes);
  }

  SAMEBITS_INLINE void fill(int64_t point, GridMode kind, int rank) const {
    int64_t* point_sources = sources + point * taps;
    T* point_weights = weights + point * taps;
    point_sources[0] = 0;
    point_weights[0] = 1;
    // Each axis multiplies the taps so far, of which the first copy is overwritten last.
    const int each = taps_per_axis(kind);
    int64_t known = 1;
    int64_t stride = 1;
    for (int axis = 0; axis < rank; stride *= sizes[axis++], known *= each) {
      const Position x = position_of(kind, grid[point * rank + axis], axis);
      for (int digit = each - 1; digit >= 0; --digit) {
        const AxisTap tap = tap_of(kind, x, axis, digit);
        for (int64_t i = 0; i < known; ++i) {
          const bool inside = point_sources[i] >= 0 && tap.index >= 0;
          point_sources[digit * known + i] = inside ? point_sources[i] + tap.index * stride : -1;
          point_weights[digit * known + i] = point_weights[i] * tap.weight;
        }
      }
    }
  }

  SAMEBITS_INLINE Position position_of(GridMode kind, T coordinate, int axis) const {
    const auto size = static_cast<T>(sizes[axis]);
    const T scale = (align_corners ? size - 1 : size) / 2;
    const Position x{(coordinate + 1) * scale - (align_corners ? 0 : T(0.5)), scale};
    return kind == GridMode::cubic ? x : padded(x, size);
  }

  SAMEBITS_INLINE AxisTap tap_of(GridMode kind, Position x, int axis, int digit) const {
    const auto tap = static_cast<T>(digit - (kind == GridMode::cubic ? 1 : 0));
    const T below = spec::floor(x.at);
    T pixel = kind == GridMode::nearest ? spec::nearbyint(x.at) : below + tap;
    const T distance = spec::abs((x.at - below) - tap);
    const T away = tap > 0 ? -x.slope : x.slope;
    T weight = axis == derivative ? 0 : 1;
    if (kind == GridMode::cubic) {
      pixel = padded({pixel, 0}, static_cast<T>(sizes[axis])).at;
      weight = axis == derivative ? away * spec::cubic_slope(distance, T(-0.75))
                                  : spec::cubic_weight(distance, T(-0.75));
    } else if (kind == GridMode::linear) {
      weight = axis == derivative ? -away : 1 - distance;
    }
    const int64_t index = spec::saturate_to_int64(pixel);
    return {pixel >= 0 && index < sizes[axis] ? index : -1, weight};
  }
};

// The chain sum of each point's taps, over (sample, group of channels, run of points). A tap
// outside reads 0.
template <class T>
struct TapSums {
  static constexpr int kChannels = 4;

  View<const T> x;  // [sample, channel, position]
  const int64_t* sources;
  const T* weights;
  int64_t points;
  int64_t taps;  // at most one chain
  int64_t run;
  T* out;

  SAMEBITS_INLINE int64_t groups() const { return ceil_div(x.size(1), kChannels); }
  SAMEBITS_INLINE int64_t runs() const { return ceil_div(points, run); }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t sample = element / runs() / groups();
    const T* planes[kChannels];
    T* lines[kChannels];
    for (int c = 0; c < kChannels; ++c) {
      // Beyond the last channel, that one is done again.
      const int64_t channel = lesser(element / runs() % groups() * kChannels + c, x.size(1) - 1);
      planes[c] = &x(sample, channel);
      lines[c] = out + (sample * x.size(1) + channel) * points;
    }
    const int64_t stride = x.stride(2);
    const int64_t begin = element % runs() * run;
    for (int64_t point = begin, end = lesser(begin + run, points); point < end; ++point) {
      T chains[kChannels] = {};
      for (int64_t tap = (sample * points + point) * taps, last = tap + taps; tap < last; ++tap) {
        const int64_t source = sources[tap];
        for (int c = 0; c < kChannels; ++c) {
          chains[c] =
              spec::fma(weights[tap], source < 0 ? 0 : planes[c][source * stride], chains[c]);
        }
      }
      for (int c = 0; c < kChannels; ++c) lines[c][point] = chains[c] + T(0);
    }
  }
};

}  // namespace samebits

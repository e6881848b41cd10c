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

// The taps of each point, over (point, tap), with taps in row-major order. Arrays are contiguous.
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

  SAMEBITS_HOST_DEVICE Position padded(Position x, T size) const {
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

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int each = taps_per_axis(mode);
    int64_t digits = element % taps;
    int64_t source = 0;
    int64_t stride = 1;
    T weight = 1;
    bool inside = true;
    for (int axis = 0; axis < axes; stride *= sizes[axis++], digits /= each) {
      const auto size = static_cast<T>(sizes[axis]);
      const T scale = (align_corners ? size - 1 : size) / 2;
      Position x{(grid[element / taps * axes + axis] + 1) * scale - (align_corners ? 0 : T(0.5)),
                 scale};
      if (mode != GridMode::cubic) x = padded(x, size);
      const auto tap = static_cast<T>(digits % each - (mode == GridMode::cubic ? 1 : 0));
      const T below = spec::floor(x.at);
      T pixel = mode == GridMode::nearest ? spec::nearbyint(x.at) : below + tap;
      const T distance = spec::abs((x.at - below) - tap);
      const T away = tap > 0 ? -x.slope : x.slope;
      if (mode == GridMode::cubic) {
        pixel = padded({pixel, 0}, size).at;
        weight *= axis == derivative ? away * spec::cubic_slope(distance, T(-0.75))
                                     : spec::cubic_weight(distance, T(-0.75));
      } else if (mode == GridMode::linear) {
        weight *= axis == derivative ? -away : 1 - distance;
      } else if (axis == derivative) {
        weight = 0;
      }
      const int64_t index = spec::saturate_to_int64(pixel);
      inside = inside && pixel >= 0 && index < sizes[axis];
      if (inside) source += index * stride;
    }
    sources[element] = inside ? source : -1;
    weights[element] = weight;
  }
};

// The chain sum of each point's taps, over (sample, channel, point). One outside reads 0.
template <class T>
struct TapSums {
  View<const T> x;  // [sample, channel, position]
  const int64_t* sources;
  const T* weights;
  int64_t points;
  int64_t taps;
  T* out;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t sample = element / points / x.size(1);
    const T* plane = &x(sample, element / points % x.size(1));
    const int64_t first = (sample * points + element % points) * taps;
    spec::Chain<spec::Addition<T>> sum;
    for (int64_t tap = first; tap < first + taps; ++tap) {
      sum.add_product(weights[tap], sources[tap] < 0 ? 0 : plane[sources[tap] * x.stride(2)]);
    }
    out[element] = sum.total();
  }
};

}  // namespace samebits

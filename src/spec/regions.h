// Pooling over windows that the data chooses: fractional max pooling and RoI Align. These are
// bodies for `for_each`.
#pragma once

#include "spec/convolution.h"
#include "spec/reduce.h"

namespace samebits {

// The row-major position of each window's maximum, over the contiguous outputs.
template <class T>
struct FractionalMaxima {
  View<const T> x;       // [sample, channel, 3 axes]
  View<const T> shifts;  // [sample, channel, axis], each in [0, 1)
  Point kernel;
  View<int64_t> positions;

  SAMEBITS_INLINE int64_t start(int axis, int64_t i, T shift) const {
    const int64_t last = x.size(2 + axis) - kernel[axis];
    if (i == positions.size(2 + axis) - 1) return last;
    const T step = static_cast<T>(last) / static_cast<T>(positions.size(2 + axis) - 1);
    const T first = spec::trunc((static_cast<T>(i) + shift) * step) - spec::trunc(shift * step);
    return first > 0 ? lesser(spec::saturate_to_int64(first), last) : 0;
  }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t sample = element / plane_size(positions) / x.size(1);
    const int64_t channel = element / plane_size(positions) % x.size(1);
    Point from = point_in(positions, element % plane_size(positions));
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      from[axis] = start(axis, from[axis], shifts(sample, channel, axis));
    }
    T best = 0;
    int64_t where = -1;
    for (int64_t d = from[0]; d < from[0] + kernel[0]; ++d) {
      for (int64_t h = from[1]; h < from[1] + kernel[1]; ++h) {
        for (int64_t w = from[2]; w < from[2] + kernel[2]; ++w) {
          if (where >= 0 && !spec::displaces(x(sample, channel, d, h, w), best)) continue;
          best = x(sample, channel, d, h, w);
          where = (d * x.size(3) + h) * x.size(4) + w;
        }
      }
    }
    positions.data[element] = where;
  }
};

// RoI Align is separable. Along one axis, each (region, bin) has a weight for every pixel, and only
// those from spans[0] up to spans[1] are used.
template <class T>
struct RegionAxis {
  View<T> weights;      // [region, bin, pixel]
  View<int64_t> spans;  // [region, bin, 2]
};

// Fills one axis, whose weights start as zeros, over (region, bin).
template <class T>
struct RegionWeights {
  View<const T> ends;  // [region, 2]
  T scale;
  int64_t samples_per_bin;  // or at most 0, for one sample a pixel
  bool aligned;
  RegionAxis<T> axis;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t region = element / axis.weights.size(1);
    const int64_t bin = element % axis.weights.size(1);
    const int64_t last = axis.weights.size(2) - 1;
    const T offset = aligned ? T(0.5) : 0;
    const T start = ends(region, 0) * scale - offset;
    const T length = (ends(region, 1) * scale - offset) - start;
    const T width = (aligned || length > 1 ? length : 1) / static_cast<T>(axis.weights.size(1));
    // The limit keeps a diverged box from stalling the run.
    const int64_t samples = samples_per_bin > 0
                                ? samples_per_bin
                                : lesser(spec::saturate_to_int64(spec::ceil(width)), 1 << 24);
    const auto count = static_cast<T>(samples);
    int64_t begin = last + 1;
    int64_t end = 0;
    for (int64_t i = 0; i < samples; ++i) {
      const T at =
          start + static_cast<T>(bin) * width + (static_cast<T>(i) + T(0.5)) * width / count;
      if (!(at >= -1 && at <= static_cast<T>(last + 1))) continue;
      const int64_t below = at > 0 ? lesser(static_cast<int64_t>(at), last) : 0;
      const int64_t above = lesser(below + 1, last);
      const T share = at > 0 && below < last ? at - static_cast<T>(below) : 0;
      axis.weights(region, bin, below) += (1 - share) / count;
      axis.weights(region, bin, above) += share / count;
      begin = lesser(begin, below);
      if (above >= end) end = above + 1;
    }
    axis.spans(region, bin, 0) = begin;
    axis.spans(region, bin, 1) = end;
  }
};

// Each bin's chain sum, over the contiguous [region, channel, row, column].
template <class T>
struct RegionSums {
  View<const T> x;
  const int64_t* images;  // one for each region
  RegionAxis<T> rows;
  RegionAxis<T> columns;
  View<T> out;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t j = element % out.size(3);
    const int64_t i = element / out.size(3) % out.size(2);
    const int64_t channel = element / out.stride(1) % out.size(1);
    const int64_t region = element / out.stride(0);
    spec::Chain<spec::Addition<T>> sum;
    for (int64_t h = rows.spans(region, i, 0); h < rows.spans(region, i, 1); ++h) {
      for (int64_t w = columns.spans(region, j, 0); w < columns.spans(region, j, 1); ++w) {
        sum.add_product(rows.weights(region, i, h) * columns.weights(region, j, w),
                        x(images[region], channel, h, w));
      }
    }
    out.data[element] = sum.total();
  }
};

// Adds to the input's gradient, over (image, channel, row). Each pixel takes its terms in the order
// (region, bin), in one float64 accumulator.
template <class T>
struct RegionGradient {
  View<const T> gradient;
  const int64_t* images;
  RegionAxis<T> rows;
  RegionAxis<T> columns;
  View<double> out;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t h = element % out.size(2);
    const int64_t channel = element / out.size(2) % out.size(1);
    const int64_t image = element / out.size(2) / out.size(1);
    for (int64_t region = 0; region < gradient.size(0); ++region) {
      for (int64_t i = 0; images[region] == image && i < gradient.size(2); ++i) {
        if (h < rows.spans(region, i, 0) || h >= rows.spans(region, i, 1)) continue;
        for (int64_t j = 0; j < gradient.size(3); ++j) {
          const double share = double{gradient(region, channel, i, j)} * rows.weights(region, i, h);
          for (int64_t w = columns.spans(region, j, 0); w < columns.spans(region, j, 1); ++w) {
            out(image, channel, h, w) += share * columns.weights(region, j, w);
          }
        }
      }
    }
  }
};

}  // namespace samebits

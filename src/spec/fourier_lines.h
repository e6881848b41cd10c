// Fourier transforms of a tensor's lines, of any length, as a body for `for_each`. The work is in
// float64, and each result is rounded once.
#pragma once

#include "spec/fft.h"
#include "spec/reduce.h"

namespace samebits {

enum class FourierKind : std::uint8_t {
  forward,
  inverse,
  from_real,  // forward
  to_real,    // inverse, from the first length / 2 + 1 frequencies
};

// A real line of even length is packed into half as many complex points.
struct FourierPlan {
  FourierKind kind;
  int64_t length;
  int64_t points;
  int64_t padded;      // the length of the FFTs, which is `points` unless there is a chirp
  const Root* roots;   // of order `padded`
  const Root* chirp;   // exp(-pi i k^2 / points); optional
  const Root* filter;  // the transform of the chirp's conjugate, over `padded`
  const Root* twists;  // of order `length`, if the line is packed

  SAMEBITS_INLINE bool is_packed() const { return points != length; }
};

// Each of `workers` calls takes its share of the strips of kWidth lines. Strides count real
// numbers, and an imaginary part follows its real one. `out` may be `x`.
template <class T, int kWidth>
struct FourierLines {
  using Value = Complexes<kWidth>;

  FourierPlan plan;
  Lines<const T> x;
  Lines<T> out;
  double scale;
  int64_t workers;
  Value* scratch;  // 2 * plan.padded for each worker

  SAMEBITS_INLINE void operator()(int64_t worker) const {
    const int64_t lines = x.lines.count();
    const int64_t strips = ceil_div(lines, kWidth);
    for (int64_t strip = strips * worker / workers; strip < strips * (worker + 1) / workers;
         ++strip) {
      const T* from[kWidth];
      T* to[kWidth];
      for (int i = 0; i < kWidth; ++i) {
        // Beyond the last line, that line is done again.
        const int64_t line = lesser(strip * kWidth + i, lines - 1);
        from[i] = x.line(line);
        to[i] = out.line(line);
      }
      Value* points = scratch + 2 * worker * plan.padded;
      read(from, points);
      write(transform(points, points + plan.padded), to);
    }
  }

 private:
  // An inverse transform is the conjugate of the forward transform of the conjugate.
  SAMEBITS_INLINE void read(const T* const* from, Value* points) const {
    const int64_t step = x.along[0].stride;
    const int64_t count = plan.points;
    if (plan.kind == FourierKind::to_real) {
      for (int64_t k = 0; k < count; ++k) points[k] = spec::conjugate(packed_frequency(from, k));
    } else if (plan.kind != FourierKind::from_real) {
      const double sign = plan.kind == FourierKind::forward ? 1 : -1;
      for (int64_t k = 0; k < count; ++k) points[k] = gather(from, k * step, 1, sign);
    } else if (plan.is_packed()) {
      for (int64_t k = 0; k < count; ++k) points[k] = gather(from, 2 * k * step, step, 1);
    } else {
      for (int64_t k = 0; k < count; ++k) points[k] = real_part(gather(from, k * step, 0, 1));
    }
  }

  SAMEBITS_INLINE Value packed_frequency(const T* const* from, int64_t k) const {
    const Value own = given_frequency(from, k);
    if (!plan.is_packed()) return own;
    const Value mirror = spec::conjugate(given_frequency(from, plan.points - k));
    const Value odd = spec::times(spec::minus(own, mirror), spec::conjugate(plan.twists[k]));
    return spec::plus(spec::plus(own, mirror), spec::times_i(odd));
  }

  SAMEBITS_INLINE Value given_frequency(const T* const* from, int64_t k) const {
    const int64_t first = lesser(k, plan.length - k);
    const Value value = gather(from, first * x.along[0].stride, 1, first == k ? 1 : -1);
    return is_real_frequency(k) ? real_part(value) : value;
  }

  SAMEBITS_INLINE const Value* transform(Value* points, Value* spare) const {
    if (plan.chirp != nullptr) {
      for (int64_t k = 0; k < plan.points; ++k) points[k] = spec::times(points[k], plan.chirp[k]);
      for (int64_t k = plan.points; k < plan.padded; ++k) points[k] = {};
    }
    // With a chirp, the transform is a convolution, which takes two FFTs.
    for (int round = 0; round < 2; ++round) {
      spec::stockham(plan.roots, plan.padded, points, spare);
      if (plan.chirp == nullptr) break;
      for (int64_t k = 0; round == 0 && k < plan.padded; ++k) {
        points[k] = spec::conjugate(spec::times(points[k], plan.filter[k]));
      }
      for (int64_t k = 0; round == 1 && k < plan.points; ++k) {
        points[k] = spec::times(spec::conjugate(points[k]), plan.chirp[k]);
      }
    }
    return points;
  }

  SAMEBITS_INLINE void write(const Value* points, T* const* to) const {
    const int64_t count = out.along[0].size;
    const int64_t step = out.along[0].stride;
    if (plan.kind == FourierKind::from_real) {
      for (int64_t k = 0; k < count; ++k) {
        const int64_t first = lesser(k, plan.length - k);
        scatter(to, k * step, 1, first == k ? 1 : -1, found_frequency(points, first));
      }
    } else if (plan.kind != FourierKind::to_real) {
      const double sign = plan.kind == FourierKind::forward ? 1 : -1;
      for (int64_t k = 0; k < count; ++k) scatter(to, k * step, 1, sign, points[k]);
    } else if (plan.is_packed()) {
      for (int64_t k = 0; k < count / 2; ++k) scatter(to, 2 * k * step, step, -1, points[k]);
    } else {
      for (int64_t k = 0; k < count; ++k) scatter(to, k * step, 0, 1, points[k]);
    }
  }

  SAMEBITS_INLINE Value found_frequency(const Value* points, int64_t k) const {
    Value value = points[k == plan.points ? 0 : k];
    if (plan.is_packed()) {
      const Value mirror = spec::conjugate(points[k == 0 ? 0 : plan.points - k]);
      const Value odd = spec::times(spec::minus(value, mirror), plan.twists[k]);
      value = spec::plus_multiple(Value{}, 0.5,
                                  spec::minus(spec::plus(value, mirror), spec::times_i(odd)));
    }
    return is_real_frequency(k) ? real_part(value) : value;
  }

  SAMEBITS_INLINE bool is_real_frequency(int64_t k) const { return k == 0 || 2 * k == plan.length; }

  static SAMEBITS_INLINE Value real_part(Value value) {
    for (double& part : value.imaginary) part = 0;
    return value;
  }

  // The imaginary part lies `gap` after the real one, and is multiplied by `sign`.
  static SAMEBITS_INLINE Value gather(const T* const* from, int64_t at, int64_t gap, double sign) {
    Value value;
    for (int i = 0; i < kWidth; ++i) {
      value.real[i] = from[i][at];
      value.imaginary[i] = sign * from[i][at + gap];
    }
    return value;
  }

  // Without a gap, the real part is what stays. Adding 0 keeps a real line's angle from being -pi.
  SAMEBITS_INLINE void scatter(T* const* to, int64_t at, int64_t gap, double sign,
                               const Value& value) const {
    const double factor = scale;
    for (int i = 0; i < kWidth; ++i) {
      to[i][at + gap] = static_cast<T>(value.imaginary[i] * (sign * factor) + 0.0);
      to[i][at] = static_cast<T>(value.real[i] * factor + 0.0);
    }
  }
};

}  // namespace samebits

// Fourier transforms of a tensor's lines, as a fused kernel and as a body for `for_each`.
#pragma once

#include "spec/fft.h"
#include "spec/reduce.h"

namespace samebits {
namespace spec {

SAMEBITS_INLINE double load_doubles(const double* from) { return *from; }
SAMEBITS_INLINE double load_doubles(const float* from) { return *from; }
SAMEBITS_INLINE void store_doubles(double* to, double x) { *to = x; }
SAMEBITS_INLINE void store_doubles(float* to, double x) { *to = static_cast<float>(x); }

#include "spec/fft.inc"
#include "spec/fourier_line.inc"

}  // namespace spec

// Strides count real numbers, and an imaginary part follows its real one. `out` may be `x`.
template <class T>
struct FourierArgs {
  FourierPlan plan;
  Lines<const T> x;
  Lines<T> out;
  double scale;
};

// Each of `workers` calls takes its share of the lines.
template <class T>
struct FourierLines : FourierArgs<T> {
  int64_t workers;
  spec::Complex* scratch;  // 2 * plan.padded for each worker

  SAMEBITS_INLINE void operator()(int64_t worker) const {
    const FourierArgs<T>& args = *this;
    const int64_t lines = args.x.lines.count();
    for (int64_t line = lines * worker / workers; line < lines * (worker + 1) / workers; ++line) {
      const spec::FourierLine<T> one{args.plan,
                                     args.scale,
                                     args.x.line(line),
                                     args.x.along[0].stride,
                                     args.out.line(line),
                                     args.out.along[0].stride,
                                     args.out.along[0].size,
                                     1};
      one.run(scratch + 2 * worker * args.plan.padded);
    }
  }
};

}  // namespace samebits

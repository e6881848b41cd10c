// The inner loop of cpu/depthwise.cc. Each lane holds a channel, and a run of outputs along a row
// stays in registers, so that each input is loaded once for all the taps that read it.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

template <int kTaps, class T>
void convolve_run(const DepthwiseRun<T>& shared) {
  constexpr int kInputs = kDepthwiseRun + kTaps - 1;
  const DepthwiseRun<T> run = shared;  // which the stores cannot be taken to change
  for (int64_t c = 0; c < run.channels; c += kLanes<T>) {
    const int64_t channel = lesser(c, run.channels - kLanes<T>);  // the last vector overlaps
    Vector<T> chains[kDepthwiseRun];
#pragma GCC unroll 8
    for (Vector<T>& chain : chains) chain = T(0);
    for (int64_t row = 0; row < run.tap_rows; ++row) {
      Vector<T> weights[kTaps];
#pragma GCC unroll 8
      for (int tap = 0; tap < kTaps; ++tap) {
        weights[tap] = load(run.weights + (row * kTaps + tap) * run.weight_stride + channel);
      }
#pragma GCC unroll 16
      for (int input = 0; input < kInputs; ++input) {
        const Vector<T> x = load(run.inputs[row * kInputs + input] + channel);
#pragma GCC unroll 8
        for (int i = 0; i < kDepthwiseRun; ++i) {
          if (i <= input && input - i < kTaps) chains[i] = fma(x, weights[input - i], chains[i]);
        }
      }
    }
    // Adding -0 changes nothing, not even a zero's sign.
    const Vector<T> bias = run.bias == nullptr ? -T(0) : load(run.bias + channel);
#pragma GCC unroll 8
    for (int i = 0; i < kDepthwiseRun; ++i) {
      if (i < run.outputs) store(run.out + i * run.out_stride + channel, (chains[i] + T(0)) + bias);
    }
  }
}

}  // namespace

template <class T>
DepthwiseLoop<T> depthwise_loop(int64_t row_taps) {
  switch (row_taps) {
    case 3: return convolve_run<3, T>;
    case 5: return convolve_run<5, T>;
    case 7: return convolve_run<7, T>;
    default: return nullptr;
  }
}

SAMEBITS_INSTANTIATE(depthwise_loop)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

// The last pass of cpu/batch_norm.cc over one channel.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

template <class T>
void normalize_channel(const ChannelNormArgs<T>& args) {
  const int64_t n = args.x.size(1);
  const Vector<T> mean = args.mean, rstd = args.rstd, weight = args.weight, bias = args.bias;
  for (int64_t sample = 0; sample < args.x.size(0); ++sample) {
    const T* x = &args.x(sample);
    T* out = &args.out(sample);
    for (int64_t i = 0; i < n; i += kLanes<T>) {
      store(out + i, normalize(load(x + i, n - i), mean, rstd, weight, bias), n - i);
    }
  }
}

template <class T>
void channel_gradient(const ChannelGradientArgs<T>& args) {
  const int64_t n = args.x.size(1);
  const Vector<T> mean = args.mean, mean_g = args.mean_gradient;
  const Vector<T> slope = args.slope, scale = args.scale;
  for (int64_t sample = 0; sample < args.x.size(0); ++sample) {
    const T* x = &args.x(sample);
    const T* g = &args.d_out(sample);
    T* out = &args.d_x(sample);
    for (int64_t i = 0; i < n; i += kLanes<T>) {
      store(out + i,
            norm_gradient(load(g + i, n - i), load(x + i, n - i), mean, mean_g, slope, scale),
            n - i);
    }
  }
}

SAMEBITS_INSTANTIATE(normalize_channel)
SAMEBITS_INSTANTIATE(channel_gradient)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

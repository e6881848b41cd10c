// The inner loop of cpu/fourier.cc: the specification's own transform, with a line in each lane.
#include "cpu/simd/loops.h"
#include "cpu/simd/words.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

#include "spec/fft.inc"
#include "spec/fourier_line.inc"

}  // namespace

template <class T>
void fourier_strip(const FourierStrip<T>& strip) {
  const FourierLine<T> lines{strip.plan,   strip.scale,   strip.values,  strip.from_step,
                             strip.values, strip.to_step, strip.results, kLanes<T>};
  lines.run(reinterpret_cast<Complex*>(strip.scratch));
}

SAMEBITS_INSTANTIATE(fourier_strip)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

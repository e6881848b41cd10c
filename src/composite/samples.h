// Draws in float64.
#pragma once

#include "spec/for_each.h"
#include "spec/samplers.h"

namespace samebits::composite {

inline void sample(const Device& device, const Samples& samples) {
  if (device.try_run(samples)) return;
  for_each(device, samples.count, samples.sampler == Sampler::uniform ? 64 : 512, samples);
}

}  // namespace samebits::composite

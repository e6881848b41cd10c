// Tensors of standard random values, from one key.
#pragma once

#include "composite/pointwise.h"
#include "composite/samples.h"
#include "torch/support/floating.h"

namespace samebits::bridge {

// The tensor is contiguous, and bool for Bernoulli draws.
inline void fill_random(const Tensor& values, Distribution distribution, RandomKey key,
                        double probability = 0) {
  if (values.scalar_type() == at::kDouble) {
    const Output<double> flat{out<double>(values).data, {{values.numel(), 1}}};
    composite::sample(device(), {Sampler::uniform, key, values.numel(), flat.data});
    if (distribution == Distribution::normal && values.numel() > 0) {
      composite::map(device(), Function::ndtri, flat, {flat});
    }
    return;
  }
  device().run(RandomArgs{distribution, key, values.numel(), values.mutable_data_ptr(),
                          static_cast<float>(probability)});
}

inline Tensor draw(const Tensor& like, at::IntArrayRef sizes, at::ScalarType type,
                   Distribution distribution, RandomKey key, double probability = 0) {
  Tensor values = allocate_as(like, sizes, type);
  fill_random(values, distribution, key, probability);
  return values;
}

// In the type that `like` is computed in.
inline Tensor draw_like(const Tensor& like, at::IntArrayRef sizes, Distribution distribution,
                        RandomKey key) {
  return draw(like, sizes, like.scalar_type() == at::kDouble ? at::kDouble : at::kFloat,
              distribution, key);
}

}  // namespace samebits::bridge

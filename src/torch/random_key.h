// Where random numbers come from.
#pragma once

#include <ATen/core/Generator.h>

namespace samebits::bridge {

// One draw from the given CPU generator, or from PyTorch's default one.
std::uint64_t draw_key(const std::optional<at::Generator>& generator = {});

}  // namespace samebits::bridge

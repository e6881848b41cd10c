// Cases for the paths that only the GPU's kernels have.
#pragma once

#include "cases.h"

namespace samebits::test {

std::span<const Family> gpu_families();

}  // namespace samebits::test

// A GPU generator with a seed of its own yields what a CPU generator with that seed would.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/util/FunctionRef.h>

namespace samebits::bridge {

// Calls `draw` with that CPU generator, and then moves `own` on by what it drew. One at a time.
void draw_from_mirror(at::Generator own, c10::function_ref<void(const at::Generator&)> draw);

}  // namespace samebits::bridge

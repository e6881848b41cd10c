// Random numbers for a GPU's tensors. They always come from a CPU generator.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/util/FunctionRef.h>

#include "samebits/samebits.h"

namespace samebits::bridge {

// Calls `draw` with the CPU generator that stands for `given` in an op on `device`, or with none
// for the caller's stream. Throws while a CUDA graph is being captured.
void with_generator_for(c10::Device device, const std::optional<at::Generator>& given,
                        c10::function_ref<void(const std::optional<at::Generator>&)> draw);

// A GPU's default generator is a stream of its own only while it has a seed that the script chose
// for the GPU alone. Python sees those choices, and lists the seeds here. Without a list, any seed
// but the CPU's counts.
SAMEBITS_API void set_separate_seeds(std::vector<std::uint64_t> seeds);
bool python_seeds_gpus();

}  // namespace samebits::bridge

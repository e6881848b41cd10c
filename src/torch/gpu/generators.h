// Random numbers for a GPU's tensors. They always come from a CPU generator.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "samebits/samebits.h"
#include "spec/random.h"

namespace c10 {
class OperatorHandle;
}

namespace samebits::bridge {

// Calls `draw` with the CPU generator that stands for `given` in an op on `device`, or with none
// for the caller's stream. Not while a CUDA graph is being captured: see graphs.h.
void with_generator_for(c10::Device device, const std::optional<at::Generator>& given,
                        c10::function_ref<void(const std::optional<at::Generator>&)> draw);

// One draw for an op on that device, from the given generator or from the caller's stream.
std::uint64_t draw_key_for(c10::Device device, const std::optional<at::Generator>& generator);

// The same for the current op, which a CUDA graph may be capturing.
RandomKey draw_key(const std::optional<at::Generator>& generator = {});

// Whether a generator argument asks for that GPU's default generator.
bool is_gpu_default(c10::Device gpu, const std::optional<at::Generator>& given);

// The generator whose state the caller sees in place of that GPU's default one.
SAMEBITS_API at::Generator callers_gpu_generator(c10::Device gpu);

// Runs one of PyTorch's own kernels. If it is to draw from the GPU's default generator, that has a
// seed from the caller's stream meanwhile, so the kernel's numbers follow the stream.
void run_seeded_from_stream(const c10::OperatorHandle& op, const torch::jit::Stack& stack,
                            c10::Device gpu, c10::function_ref<void()> run);

// After one of PyTorch's kernels has had the GPU's default generator to itself.
void excuse_offset(c10::Device gpu);

// What only Python sees.

// The script has read, restored or seeded the CPU generator of the caller's stream. Seeding a GPU
// counts as seeding too.
enum class StreamEvent : std::uint8_t { read, restored, seeded };
SAMEBITS_API void note_stream_event(StreamEvent event);

// A GPU's default generator is a stream of its own only while it has a seed that the script chose
// for the GPU alone. Python lists those seeds here. Without a list, any seed but the CPU's counts.
SAMEBITS_API void set_separate_seeds(std::vector<std::uint64_t> seeds);
bool python_seeds_gpus();

// DTensor gives each shard its own offset, and expects numbers that depend on nothing else.
SAMEBITS_API void set_offsets_are_sharded(bool sharded);

}  // namespace samebits::bridge

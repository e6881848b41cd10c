// Where random numbers come from: the caller's stream, which is PyTorch's default generator unless
// another has been entered.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/MT19937RNGEngine.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <mutex>

#include "samebits/samebits.h"
#include "spec/random.h"

namespace samebits::bridge {

class GpuDraws;

// It travels in PyTorch's thread-local state, and so follows a backward pass to other threads.
class SAMEBITS_API RandomStream final : public c10::DebugInfoBase,
                                        public std::enable_shared_from_this<RandomStream> {
 public:
  explicit RandomStream(std::uint64_t key) : key_(key) {}

  // Seeded on first use.
  at::Generator generator();
  // Starts again with another key.
  void become(std::uint64_t key);

  // One thread at a time. `owner` is the caller's handle on this stream, until `exit`.
  void enter(void* owner);
  // Returns whether it had been entered.
  bool exit();

  // Of the caller's stream, or null for the default one.
  static void* current_owner();

 private:
  friend std::optional<at::Generator> callers_generator();
  static RandomStream* current();

  std::uint64_t key_;
  bool seeded_ = false;
  std::mutex mutex_;
  at::Generator generator_;
  std::optional<c10::DebugInfoGuard> scope_;
  std::atomic<void*> owner_ = nullptr;
  int generation_ = 0;
};

// For a new process: forgets every entered stream, and seeds the default generator with all 64
// bits.
SAMEBITS_API void restart_default_stream(std::uint64_t key);

// Asked where no stream has been entered: one may have begun before this library was loaded.
using StreamFinder = std::optional<at::Generator> (*)();
SAMEBITS_API void set_stream_finder(StreamFinder finder);

// Nothing for the default generator.
std::optional<at::Generator> callers_generator();

// Whether an op's generator argument asks for the caller's stream.
bool is_default(const std::optional<at::Generator>& generator);

// The generator itself, or the caller's stream if it asks for that.
at::Generator generator_or_callers(const std::optional<at::Generator>& generator);

// For the generator of a RandomStream.
GpuDraws& gpu_draws_of(const at::Generator& generator);

// With all 64 bits.
void seed_with_key(const at::Generator& generator, std::uint64_t key);

// Identifies a state by its next numbers, however it was reached. Never zero.
std::uint64_t engine_digest(at::mt19937 engine);

// From this very CPU generator.
std::uint64_t next_key(const at::Generator& generator);

}  // namespace samebits::bridge

// Runs a CUDA launch on one CPU thread. Blocks run one at a time in a shuffled order. A block's
// threads are fibers, which also take their turns in a shuffled order and each run as far as they
// can, so a missing barrier gives wrong values. Shared memory starts as NaNs, and ends exactly.
#pragma once

#include <cstdint>
#include <functional>

namespace samebits::emulation {

struct Stream {
  int device;
  bool capturing = false;
};

struct Gpu {
  int capability = 90;
  int multiprocessors = 4;
  std::int64_t launches = 0;
  std::int64_t waits = 0;  // by the host, for the device
};

inline constexpr int kGpus = 3;
Gpu& gpu(int index);

// Chooses the orders of later launches.
void shuffle_by(std::uint64_t seed);

void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
              const std::function<void()>& thread);

// For kernels. They abort if a thread that must take part has ended, or waits somewhere else.
extern unsigned running_thread;
extern unsigned running_block;
bool barrier(bool vote);  // returns whether all voted true
std::uint32_t shuffle(unsigned lanes, std::uint32_t value, int mask);

}  // namespace samebits::emulation

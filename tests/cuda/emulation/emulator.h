// Runs a CUDA launch on one CPU thread. Blocks run one at a time in a shuffled order. A block's
// threads are fibers, which also take their turns in a shuffled order and each run as far as they
// can, so a missing barrier gives wrong values. Shared memory starts as NaNs, and ends exactly.
#pragma once

#include <cstdint>
#include <functional>

namespace samebits::emulation {

struct Grid {
  unsigned blocks;
  unsigned threads;
  std::size_t shared_bytes;

  // Whether every GPU would take it.
  bool is_valid() const {
    return blocks > 0 && blocks <= INT32_MAX && threads > 0 && threads <= 1024 &&
           shared_bytes <= std::size_t{48} * 1024;
  }
};

// Comes from whatever stands in for the CUDA runtime. Returns a cudaError_t.
int queue_kernel(const char* mangled_name, const Grid& grid, void* stream,
                 const std::function<void()>& run);

// Chooses the orders of later launches.
void shuffle_by(std::uint64_t seed);

void run_grid(const Grid& grid, const std::function<void()>& thread);

// For kernels. They abort if a thread that must take part has ended, or waits somewhere else.
extern unsigned running_thread;
extern unsigned running_block;
bool barrier(bool vote);  // returns whether all voted true
std::uint32_t shuffle(unsigned lanes, std::uint32_t value, int mask);

}  // namespace samebits::emulation

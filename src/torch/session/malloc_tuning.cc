#include "torch/session/malloc_tuning.h"

#include <malloc.h>

#include <cstdlib>
#include <cstring>

#include "torch/support/result_allocator.h"

namespace samebits::bridge {
namespace {

constexpr int kMebibyte = 1 << 20;

// Free memory beyond the slack goes back to the system.
void set_slack([[maybe_unused]] int bytes) {
#ifdef __GLIBC__
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  if (std::getenv("MALLOC_TRIM_THRESHOLD_") != nullptr ||
      std::getenv("MALLOC_MMAP_THRESHOLD_") != nullptr ||
      (tunables != nullptr && std::strstr(tunables, "glibc.malloc.") != nullptr)) {
    return;
  }
  // Setting either threshold stops glibc from adapting the other, so this one gets the highest
  // value that it would reach. Larger blocks are better mapped: they would fragment the heap.
  if (mallopt(M_MMAP_THRESHOLD, kMappedBytes) == 1) mallopt(M_TRIM_THRESHOLD, bytes);
#endif
}

}  // namespace

void tune_malloc() { set_slack(1024 * kMebibyte); }

// The most that glibc would allow by itself.
void restore_malloc() { set_slack(64 * kMebibyte); }

}  // namespace samebits::bridge

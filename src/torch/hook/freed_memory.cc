#include "torch/hook/freed_memory.h"

#include <malloc.h>

#include <cstdlib>
#include <cstring>

namespace samebits::bridge {
namespace {

constexpr int kMebibyte = 1 << 20;
// Where glibc's own thresholds settle once large blocks have been freed.
constexpr int kUsualLargestBlock = 32 * kMebibyte;
constexpr int kUsualSlack = 64 * kMebibyte;

// Larger blocks are mapped one by one, and free memory beyond the slack goes back to the system.
bool tune_malloc([[maybe_unused]] int largest_block, [[maybe_unused]] int slack) {
#ifdef __GLIBC__
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  if (std::getenv("MALLOC_TRIM_THRESHOLD_") != nullptr ||
      std::getenv("MALLOC_MMAP_THRESHOLD_") != nullptr ||
      (tunables != nullptr && std::strstr(tunables, "glibc.malloc.") != nullptr)) {
    return false;
  }
  return mallopt(M_MMAP_THRESHOLD, largest_block) == 1 && mallopt(M_TRIM_THRESHOLD, slack) == 1;
#else
  return false;
#endif
}

}  // namespace

void keep_freed_memory() {
  constexpr int kSlack = 1024 * kMebibyte;
  // Older versions of glibc refuse the larger blocks.
  if (!tune_malloc(128 * kMebibyte, kSlack)) tune_malloc(kUsualLargestBlock, kSlack);
}

void release_freed_memory() { tune_malloc(kUsualLargestBlock, kUsualSlack); }

}  // namespace samebits::bridge

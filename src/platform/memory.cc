#include "platform/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace samebits::platform {
namespace {

std::size_t bytes_to_boundary(const char* address, std::size_t alignment) {
  return -reinterpret_cast<std::uintptr_t>(address) % alignment;
}

}  // namespace

void set_malloc_thresholds([[maybe_unused]] int mapped_bytes, [[maybe_unused]] int slack_bytes) {
#ifdef __GLIBC__
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  if (std::getenv("MALLOC_TRIM_THRESHOLD_") != nullptr ||
      std::getenv("MALLOC_MMAP_THRESHOLD_") != nullptr ||
      (tunables != nullptr && std::strstr(tunables, "glibc.malloc.") != nullptr)) {
    return;
  }
  if (mallopt(M_MMAP_THRESHOLD, mapped_bytes) == 1) mallopt(M_TRIM_THRESHOLD, slack_bytes);
#endif
}

// Linux gives private pages that are handed back as zeros, and only once they are touched.
bool zero_lazily(char* begin, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t head = bytes_to_boundary(begin, page);
  const std::size_t body = (bytes - head) / page * page;
  if (madvise(begin + head, body, MADV_DONTNEED) != 0) return false;
  std::memset(begin, 0, head);
  std::memset(begin + head + body, 0, bytes - head - body);
  return true;
}

void prefer_huge_pages(char* begin, std::size_t bytes) {
  const std::size_t head = bytes_to_boundary(begin, std::size_t{2} << 20);
  madvise(begin + head, bytes - head, MADV_HUGEPAGE);
}

}  // namespace samebits::platform

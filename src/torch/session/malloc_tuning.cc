#include "torch/session/malloc_tuning.h"

#include "platform/memory.h"
#include "torch/support/result_allocator.h"

namespace samebits::bridge {
namespace {

constexpr int kMebibyte = 1 << 20;

// Setting either threshold stops glibc from adapting the other, so the one for mapping gets the
// highest value that it would reach. Larger blocks are better mapped: they would fragment the heap.
void set_slack(int bytes) { platform::set_malloc_thresholds(kMappedBytes, bytes); }

}  // namespace

void tune_malloc() { set_slack(1024 * kMebibyte); }

// The most that glibc would allow by itself.
void restore_malloc() { set_slack(64 * kMebibyte); }

}  // namespace samebits::bridge

// A bad index fails on the device, as it does in PyTorch, so that the host never waits for a check.
#include "cuda/indexing.h"
#include "cuda/kernels.h"

// This assertion belongs in release builds too.
#undef NDEBUG
#include <cassert>

namespace samebits::cuda {
namespace {

struct IndexCheck {
  const int64_t* indices;
  Offsets offsets;
  int64_t low;
  int64_t end;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    const int64_t index = indices[offsets(i)];
    assert(index >= low && index < end && "index out of bounds");
  }
};

}  // namespace

void assert_within(const Queue& queue, const View<const int64_t>& indices, int64_t low,
                   int64_t end) {
  launch_each(queue, "a check of indices", indices.layout.count(),
              IndexCheck{indices.data, Offsets(indices.layout), low, end});
}

}  // namespace samebits::cuda

// Checks of indices that no other kernel makes in passing.
#include "cuda/assertion.h"

#include "cuda/indexing.h"
#include "cuda/kernels.h"

namespace samebits::cuda {
namespace {

struct IndexCheck {
  const int64_t* indices;
  Offsets offsets;
  int64_t low;
  int64_t end;
  int64_t* wrapped;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    const int64_t index = indices[offsets(i)];
    assert_index(index, low, end);
    if (wrapped != nullptr) wrapped[i] = index < 0 ? index + end : index;
  }
};

}  // namespace

void assert_within(const Queue& queue, const View<const int64_t>& indices, int64_t low, int64_t end,
                   int64_t* wrapped) {
  launch_each(queue, "a check of indices", indices.layout.count(),
              IndexCheck{indices.data, Offsets(indices.layout), low, end, wrapped});
}

}  // namespace samebits::cuda

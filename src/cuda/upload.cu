// Small transfers that make the host wait for nothing, and that a CUDA graph can hold.
#include <algorithm>

#include "cuda/kernels.h"

namespace samebits::cuda {
namespace {

// The data travels as the kernel's arguments, of which a graph keeps its own copy.
struct Parcel {
  static constexpr int64_t kWords = 500;
  uint64_t* to;
  uint64_t words[kWords];

  SAMEBITS_DEVICE void operator()(int64_t i) const { to[i] = words[i]; }
};

struct IndirectCopy {
  char* to;
  const char* const* from;

  SAMEBITS_DEVICE void operator()(int64_t i) const { to[i] = (*from)[i]; }
};

}  // namespace

void upload(const Queue& queue, uint64_t* to, std::span<const uint64_t> words) {
  const int64_t count = std::ssize(words);
  if (count > Parcel::kWords && !is_capturing(queue.stream)) {
    return queue.host.send(to, words.data(), words.size_bytes());
  }
  for (int64_t first = 0; first < count; first += Parcel::kWords) {
    const int64_t length = lesser(Parcel::kWords, count - first);
    Parcel parcel{to + first, {}};
    std::copy_n(words.begin() + first, length, parcel.words);
    launch_each(queue, "sending a table", length, parcel);
  }
}

void copy_indirectly(const Queue& queue, void* to, const uint64_t* address, int64_t bytes) {
  launch_each(queue, "a copy", bytes,
              IndirectCopy{static_cast<char*>(to), reinterpret_cast<const char* const*>(address)});
}

}  // namespace samebits::cuda

// One thread computes one window, from tables of taps that are sent to the GPU first.
#include <vector>

#include "cuda/indexing.h"
#include "cuda/kernels.h"
#include "spec/windows.h"

namespace samebits::cuda {
namespace {

// Data that travels as a kernel's arguments makes the host wait for nothing, and a CUDA graph
// keeps its own copy.
struct Parcel {
  static constexpr int64_t kWords = 500;
  uint64_t* to;
  uint64_t words[kWords];

  SAMEBITS_DEVICE void operator()(int64_t i) const { to[i] = words[i]; }
};

void upload(const Queue& queue, const std::vector<uint64_t>& words, uint64_t* to) {
  const int64_t count = std::ssize(words);
  if (count > 8 * Parcel::kWords && !is_capturing(queue.stream)) {
    // Pageable memory has been read by the time this returns.
    return check(cudaMemcpyAsync(to, words.data(), count * sizeof(uint64_t), cudaMemcpyHostToDevice,
                                 queue.stream),
                 "sending a table");
  }
  for (int64_t first = 0; first < count; first += Parcel::kWords) {
    const int64_t length = lesser(Parcel::kWords, count - first);
    Parcel parcel{to + first, {}};
    std::copy_n(words.begin() + first, length, parcel.words);
    launch_each(queue, "sending a table", length, parcel);
  }
}

// Returns where the values start.
template <class T>
int64_t append(std::vector<uint64_t>& words, const T* values, int64_t count) {
  const int64_t start = std::ssize(words);
  const int64_t bytes = count * static_cast<int64_t>(sizeof(T));
  words.resize(start + ceil_div(bytes, sizeof(uint64_t)));
  if (count > 0) std::memcpy(&words[start], values, bytes);
  return start;
}

struct Window {
  WindowArgs args;
  bool channels_last;
  Divider channels;
  Divider sizes[kSpatialRank];

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    int64_t channel = channels_last ? channels.take(i) : 0;
    Point point{};
#pragma unroll
    for (int axis = kSpatialRank - 1; axis >= 0; --axis) point[axis] = sizes[axis].take(i);
    if (!channels_last) channel = channels.take(i);
    spec::window_element(args, i, channel, point);
  }
};

}  // namespace

void run(const Queue& queue, const WindowArgs& args) {
  const Output& out = args.out;
  if (out.layout.count() == 0) return;
  Window window{args, out.stride(1) == 1, Divider(out.size(1)), {}};
  std::vector<uint64_t> words;
  int64_t places[kSpatialRank][3];
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    const AxisTaps& taps = args.taps[axis];
    const int64_t outputs = out.size(2 + axis);
    window.sizes[axis] = Divider(outputs);
    places[axis][0] = append(words, taps.starts, outputs + 1);
    places[axis][1] = append(words, taps.sources, taps.starts[outputs]);
    places[axis][2] = append(words, taps.weights, taps.starts[outputs]);
  }
  const Scratch<uint64_t> tables(queue.device, std::ssize(words));
  upload(queue, words, tables.data);
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    window.args.taps[axis] = {reinterpret_cast<const int64_t*>(tables.data + places[axis][0]),
                              reinterpret_cast<const int64_t*>(tables.data + places[axis][1]),
                              reinterpret_cast<const float*>(tables.data + places[axis][2])};
  }
  launch_each(queue, "a window op", out.layout.count(), window);
}

}  // namespace samebits::cuda

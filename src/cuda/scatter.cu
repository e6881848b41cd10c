// Scatter-add without atomics. A stable radix sort brings each destination's terms together, in
// order, and one thread sums each column of such a run.
#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "cuda/assertion.h"
#include "cuda/indexing.h"
#include "cuda/kernels.h"
#include "cuda/sums.h"
#include "spec/scatter.h"

namespace samebits::cuda {
namespace {

// A term's key numbers its destination across all lines. Dropped terms sort last.
struct ScatterKeys {
  const int64_t* index;
  Offsets index_lines;
  int64_t index_stride;
  Offsets source_lines;
  int64_t source_stride;
  Divider terms;
  int64_t destinations;
  uint64_t dropped;
  bool checks;
  uint64_t* keys;
  int64_t* offsets;  // in the source

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    int64_t line = i;
    const int64_t term = terms.take(line);
    const int64_t chosen = index[index_lines(line) + term * index_stride];
    if (checks) assert_index(chosen, 0, destinations);
    keys[i] = chosen < 0 ? dropped : static_cast<uint64_t>(line * destinations + chosen);
    offsets[i] = source_lines(line) + term * source_stride;
  }
};

template <class T>
struct ScatterRuns {
  const uint64_t* keys;
  const int64_t* offsets;
  int64_t count;
  uint64_t dropped;
  Divider width;
  Divider destinations;
  const T* source;
  T* out;
  Offsets out_lines;
  int64_t out_stride;
  T scale;

  SAMEBITS_DEVICE int64_t end_of_run(int64_t inside, uint64_t key) const {
    const auto belongs = [&](int64_t i) { return i < count && keys[i] == key; };
    int64_t step = 1;
    for (; belongs(inside + step); step *= 2) inside += step;
    for (step /= 2; step > 0; step /= 2) {
      if (belongs(inside + step)) inside += step;
    }
    return inside + 1;
  }

  SAMEBITS_DEVICE void operator()(int64_t first) const {
    const int64_t column = width.take(first);
    const uint64_t key = keys[first];
    if (key == dropped || (first > 0 && keys[first - 1] == key)) return;
    const int64_t end = end_of_run(first, key);
    T upper[7][1];
    ChainTotals<T, 1> totals(upper);
    T sum[1] = {};
    for (; first < end; first += kChainLength) {
      read_ahead<4>(
          0, static_cast<int>(lesser(kChainLength, end - first)), 1,
          [&](int i) { return source[offsets[first + i] + column]; },
          [&](int, T term) { sum[0] += term; });
      totals.add(sum);
    }
    totals.finish(sum);
    auto line = static_cast<int64_t>(key);
    const int64_t destination = destinations.take(line);
    T& to = out[out_lines(line) + destination * out_stride + column];
    to = sum[0] * scale + to;
  }
};

}  // namespace

template <class T>
void run(const Queue& queue, const ScatterArgs<T>& args) {
  const int64_t lines = args.index.lines.count();
  const auto [terms, index_stride] = args.index.along[0];
  const auto [destinations, out_stride] = args.out.along[0];
  const int64_t count = lines * terms;
  if (count * args.width == 0 || destinations == 0) return;
  const auto dropped = static_cast<uint64_t>(lines * destinations);
  const Scratch<uint64_t> key_memory(queue.device, 2 * count);
  const Scratch<int64_t> offset_memory(queue.device, 2 * count);
  cub::DoubleBuffer<uint64_t> keys(key_memory.data, key_memory.data + count);
  cub::DoubleBuffer<int64_t> offsets(offset_memory.data, offset_memory.data + count);
  launch_each(
      queue, "a scatter", count,
      ScatterKeys{args.index.data, Offsets(args.index.lines), index_stride,
                  Offsets(args.source.lines), args.source.along[0].stride, Divider(terms),
                  destinations, dropped, args.checks_indices, keys.Current(), offsets.Current()});
  std::size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    check(cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, offsets, count, 0,
                                          static_cast<int>(std::bit_width(dropped)), queue.stream),
          "a scatter's sort");
  };
  sort(nullptr);  // only sets `bytes`
  sort(Scratch<char>(queue.device, static_cast<int64_t>(bytes)).data);
  launch_each(queue, "a scatter", count * args.width,
              ScatterRuns<T>{keys.Current(), offsets.Current(), count, dropped, Divider(args.width),
                             Divider(destinations), args.source.data, args.out.data,
                             Offsets(args.out.lines), out_stride, args.scale});
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, ScatterArgs)

}  // namespace samebits::cuda

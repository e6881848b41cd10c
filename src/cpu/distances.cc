// Distances between all pairs of rows. The rows of b are transposed into panels of one vector, so
// that simd/distances.cc measures a row of a against a whole panel with no sum across lanes. For
// the gradient, which sums over those rows, the lanes hold features.
#include "spec/distances.h"

#include "cpu/buffer.h"
#include "cpu/copy.h"

namespace samebits::cpu {
namespace {

// A panel stays in the L1 cache while this many rows of a meet it.
constexpr int64_t kDistanceRows = 16;

// [matrix, panel, feature, lane], padded with zeros.
template <class T>
Buffer<T> transposed_panels(const Machine& machine, const Input<T>& b, int64_t lanes) {
  const int64_t panels = ceil_div(b.size(1), lanes);
  const int64_t features = b.size(2);
  Buffer<T> memory = allocate<T>(b.size(0) * panels * features * lanes);
  parallel_each(machine.pool, b.size(0) * panels, features * lanes, [&](int64_t panel) {
    const int64_t first = panel % panels * lanes;
    const int64_t rows = lesser(lanes, b.size(1) - first);
    T* to = &memory[panel * features * lanes];
    if (rows < lanes) std::fill_n(to, features * lanes, T(0));
    copy<T>(machine, {to, {{features, lanes}, {rows, 1}}},
            {&b(panel / panels, first), {{features, 1}, {rows, features}}});
  });
  return memory;
}

template <class T>
void measure_rows(const Loops<T>& loops, const RowDistanceArgs<T>& args, const T* panels, int64_t m,
                  int64_t begin, int64_t end) {
  const int64_t others = args.b.size(1);
  const int64_t features = args.a.size(2);
  const int64_t start = args.is_triangle ? begin - begin % loops.lanes : 0;
  for (int64_t other = start; other < others; other += loops.lanes) {
    const int64_t last = lesser(other + loops.lanes, others);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first = args.is_triangle ? std::max(other, row + 1) : other;
      if (first >= last) continue;
      T distances[kMaxLanes];
      loops.panel_distances(args.euclidean, &args.a(m, row), panels + other * features, features,
                            distances);
      const int64_t skipped = args.is_triangle ? (row + 1) * (row + 2) / 2 : 0;
      std::copy(distances + (first - other), distances + (last - other),
                args.out + ((m * args.a.size(1) + row) * others + first - skipped));
    }
  }
}

}  // namespace

template <class T>
bool try_run(const Machine& machine, const RowDistanceArgs<T>& args) {
  const int64_t features = args.a.size(2);
  if (machine.simd == nullptr || features > kSumBlock) return false;
  const Loops<T>& loops = machine.simd->loops<T>();
  if (4 * args.b.size(1) < loops.lanes) return false;
  const Buffer<T> panels = transposed_panels<T>(machine, args.b, loops.lanes);
  const int64_t elements = round_up(args.b.size(1), loops.lanes) * features;
  const int64_t rows = args.a.size(1);
  const int64_t bands = ceil_div(rows, kDistanceRows);
  parallel_tasks(machine.pool, args.a.size(0) * bands, elements, [&](int64_t task) {
    const int64_t begin = task % bands * kDistanceRows;
    measure_rows(loops, args, &panels[task / bands * elements], task / bands, begin,
                 lesser(begin + kDistanceRows, rows));
  });
  return true;
}

template <class T>
bool try_run(const Machine& machine, const RowDistanceGradientArgs<T>& args) {
  if (machine.simd == nullptr || args.b.size(1) > kMostGradientBlocks * kSumBlock) return false;
  const Loops<T>& loops = machine.simd->loops<T>();
  const int64_t rows = args.a.size(1);
  const int64_t vectors = ceil_div(args.a.size(2), loops.lanes);
  parallel_each(machine.pool, args.a.size(0) * vectors * rows, 8 * args.b.size(1),
                [&](int64_t task) {
                  loops.distance_gradient(args, task / rows / vectors, task % rows,
                                          task / rows % vectors * loops.lanes);
                });
  return true;
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, RowDistanceArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, RowDistanceGradientArgs)

}  // namespace samebits::cpu

// Scans. One thread walks each chain of 256, starting from the totals of what comes before it at
// each level of the chain sum.
#include <deque>

#include "cuda/indexing.h"
#include "cuda/kernels.h"
#include "cuda/sums.h"
#include "spec/reduce.h"

namespace samebits::cuda {
namespace {

constexpr int kScanLevels = 8;

template <class Rule, class T>
struct ScanChain {
  using Total = typename Rule::Value;
  const T* x;
  Offsets x_lines, x_along;
  T* out;
  Offsets out_lines, out_along;
  int64_t length;
  Divider lines;
  // Where this is set, the kernel writes only each chain's total.
  Total* totals = nullptr;
  int levels = 0;
  // [node, line]: the total of the nodes that precede each in its group.
  const Total* before[kScanLevels] = {};

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    int64_t chain = i;
    const int64_t line = lines.take(chain);
    Total earlier[kScanLevels];
#pragma unroll
    for (int level = 0; level < kScanLevels; ++level) {
      earlier[level] =
          level < levels ? before[level][(chain >> 4 * level) * lines.divisor() + line] : Total();
    }
    const T* from = x + x_lines(line);
    T* to = out + out_lines(line);
    Total open = Rule::kIdentity;
    read_ahead<4, int64_t>(
        chain * kChainLength, lesser((chain + 1) * kChainLength, length), 1,
        [&](int64_t at) { return from[x_along(at)]; },
        [&](int64_t at, T term) {
          Total total = open = Rule::combine(open, term);
          if (totals != nullptr) return;
#pragma unroll
          for (int level = 0; level < kScanLevels; ++level) {
            if (level < levels) total = Rule::combine(earlier[level], total);
          }
          to[out_along(at)] = static_cast<T>(Rule::combine(total, Rule::kIdentity));
        });
    if (totals != nullptr) totals[i] = open;
  }
};

// Turns a group's totals into what precedes each, and hands their total up.
template <class Rule>
struct ScanGroup {
  using T = typename Rule::Value;
  T* nodes;
  int64_t count;
  Divider lines;
  T* parents;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    int64_t group = i;
    const int64_t line = lines.take(group);
    T total = Rule::kIdentity;
    for (int64_t k = group * kChainGroup; k < lesser((group + 1) * kChainGroup, count); ++k) {
      T& node = nodes[k * lines.divisor() + line];
      const T own = node;
      node = total;
      total = Rule::combine(total, own);
    }
    parents[i] = total;
  }
};

template <class Rule, class T>
void scan(const Queue& queue, const ScanArgs<T>& args) {
  const int64_t lines = args.x.lines.count();
  using Total = typename Rule::Value;
  ScanChain<Rule, T> walk{args.x.data,          Offsets(args.x.lines),   Offsets(args.x.along),
                          args.out.data,        Offsets(args.out.lines), Offsets(args.out.along),
                          args.x.along.count(), Divider(lines)};
  const int64_t chains = ceil_div(walk.length, kChainLength);
  std::deque<Scratch<Total>> levels;
  if (chains > 1) {
    ScanChain<Rule, T> measure = walk;
    measure.totals = levels.emplace_back(queue.device, chains * lines).data;
    launch_each(queue, "a scan", chains * lines, measure);
  }
  for (int64_t count = chains; count > 1; count = ceil_div(count, kChainGroup)) {
    Total* nodes = levels.back().data;
    const int64_t groups = ceil_div(count, kChainGroup) * lines;
    Total* parents = levels.emplace_back(queue.device, groups).data;
    launch_each(queue, "a scan", groups, ScanGroup<Rule>{nodes, count, walk.lines, parents});
    walk.before[walk.levels++] = nodes;
  }
  launch_each(queue, "a scan", chains * lines, walk);
}

}  // namespace

template <class T>
void run(const Queue& queue, const ScanArgs<T>& args) {
  if (args.multiply && args.unbounded) return scan<spec::UnboundedMultiplication<T>>(queue, args);
  if (args.multiply) return scan<spec::Multiplication<T>>(queue, args);
  if (args.unbounded) return scan<spec::UnboundedAddition<T>>(queue, args);
  scan<spec::Addition<T>>(queue, args);
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, ScanArgs)

}  // namespace samebits::cuda

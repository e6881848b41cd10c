// Cumulative sums and products. The threads share the lines, and each runs the spec or a tighter
// loop for sums.
#include <utility>

#include "cpu/kernels.h"
#include "cpu/unbounded.h"

namespace samebits::cpu {
namespace {

// The levels above the chains. An empty one adds 0, which changes nothing.
constexpr int kScanLevels = 4;
constexpr int64_t kLongestScan = kChainLength << (4 * kScanLevels);

// Only the chain's own addition waits for the element before.
template <class T>
void running_sums(const T* x, int64_t x_step, T* out, int64_t out_step, int64_t count) {
  T open[kScanLevels] = {};
  for (int64_t first = 0; first < count; first += kChainLength) {
    T chain = 0;
    for (int64_t i = first, end = lesser(first + kChainLength, count); i < end; ++i) {
      chain += x[i * x_step];
      out[i * out_step] = open[3] + (open[2] + (open[1] + (open[0] + chain)));
    }
    open[0] += chain;
    int64_t chains = first / kChainLength + 1;
    for (int level = 1; level < kScanLevels && chains % kChainGroup == 0; ++level) {
      open[level] += std::exchange(open[level - 1], T(0));
      chains /= kChainGroup;
    }
  }
}

template <class Plain, class Unbounded, class T>
void scan_lines(const Machine& machine, const ScanArgs<T>& args) {
  const bool is_tight = machine.simd != nullptr && !args.multiply && args.x.along.rank == 1 &&
                        args.out.along.rank == 1 && args.x.along.count() <= kLongestScan;
  const auto plain = [&](int64_t line) {
    if (!is_tight) return spec::scan_line<Plain>(args, line);
    running_sums(args.x.line(line), args.x.along[0].stride, args.out.line(line),
                 args.out.along[0].stride, args.x.along[0].size);
  };
  if (!args.unbounded) {
    return parallel_each(machine.pool, args.x.lines.count(), 4 * args.x.along.count(), plain);
  }
  fold_unbounded(machine, args.x, plain,
                 [&](int64_t line) { spec::scan_line<Unbounded>(args, line); });
}

}  // namespace

template <class T>
void run(const Machine& machine, const ScanArgs<T>& args) {
  if (args.multiply) {
    scan_lines<spec::Multiplication<T>, spec::UnboundedMultiplication<T>>(machine, args);
  } else {
    scan_lines<spec::Addition<T>, spec::UnboundedAddition<T>>(machine, args);
  }
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, ScanArgs)

}  // namespace samebits::cpu

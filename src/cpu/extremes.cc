// The largest or smallest element of each line, and its position.
//
// A line of adjacent elements is cut into blocks, which are the tasks. Vectors find each block's
// extreme, and only the first block that holds the line's own is searched for the position.
#include "cpu/buffer.h"
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kExtremeBlock = 8192;

template <class T>
void finish_line(const Loops<T>& loops, const ExtremeArgs<T>& args, int64_t line, const T* tops,
                 int64_t blocks) {
  const T direction = args.largest ? 1 : -1;
  args.out[line] = direction * (blocks == 1 ? tops[0] : loops.largest_of(tops, blocks, 1));
  if (args.index == nullptr) return;
  const int64_t first = loops.first_equal(tops, blocks, direction * args.out[line]) * kExtremeBlock;
  const T* x = args.x.line(line);
  args.index[line] =
      first + loops.first_equal(x + first, args.x.along.count() - first, args.out[line]);
  args.out[line] = x[args.index[line]];  // which may be the other zero
}

}  // namespace

template <class T>
void run(const Machine& machine, const ExtremeArgs<T>& args) {
  const int64_t lines = args.x.lines.count();
  const int64_t count = args.x.along.count();
  const bool is_adjacent = args.x.along.rank == 1 && args.x.along[0].stride == 1;
  if (machine.simd == nullptr || !is_adjacent || count < kMaxLanes) {
    return parallel_each(machine.pool, lines, 4 * count,
                         [&](int64_t line) { spec::extreme_of_line(args, line); });
  }
  const Loops<T>& loops = machine.simd->loops<T>();
  const int64_t blocks = ceil_div(count, kExtremeBlock);
  const int64_t work = lesser(count, kExtremeBlock) / 2;
  const Buffer<T> tops = allocate<T>(lines * blocks);
  parallel_each(machine.pool, lines * blocks, work, [&](int64_t task) {
    const int64_t first = task % blocks * kExtremeBlock;
    tops[task] = loops.largest_of(args.x.line(task / blocks) + first,
                                  lesser(kExtremeBlock, count - first), args.largest ? 1 : -1);
  });
  parallel_each(machine.pool, lines, args.index == nullptr ? blocks : work, [&](int64_t line) {
    finish_line(loops, args, line, &tops[line * blocks], blocks);
  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, ExtremeArgs)

}  // namespace samebits::cpu

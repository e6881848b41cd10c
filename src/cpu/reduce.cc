// Sums along any dimensions.
//
// Each block of 2,048 terms of a lane sum is a task, and the blocks' totals are then summed by the
// same rule. Vectors run along the terms, or across neighbouring lines where those are adjacent in
// memory.
#include <numeric>

#include "cpu/buffer.h"
#include "cpu/conversions.h"
#include "cpu/cursor.h"
#include "cpu/kernels.h"
#include "cpu/unbounded.h"

namespace samebits::cpu {
namespace {

// The next `count` terms of a line as adjacent values: where they lie, or in `buffer`.
template <class S, class T>
const T* adjacent_terms(const Simd& simd, const S* line, const Layout& along, int64_t first,
                        int64_t count, T* buffer) {
  Cursor cursor(along, first);
  const int64_t stride = cursor.stride();
  if constexpr (std::is_same_v<S, T>) {
    if (stride == 1 && count <= cursor.run()) return line + cursor.offset();
  }
  cursor.for_each_run(count, [&](int64_t done, int64_t offset, int64_t length) {
    widen_run(&simd, buffer + done, line + offset, stride, length);
  });
  return buffer;
}

// Writes totals[line, block].
template <class S, class T>
void sum_along(const Machine& machine, const SumArgs<S>& args, int64_t blocks, T* totals) {
  const int64_t terms = args.x.along.count();
  const int64_t tasks = args.x.lines.count() * blocks;
  parallel_each(machine.pool, tasks, lesser(terms, kSumBlock) / 2 + 16, [&](int64_t task) {
    const int64_t line = blocks == 1 ? task : task / blocks;
    const int64_t first = (task - line * blocks) * kSumBlock;
    const int64_t count = lesser(kSumBlock, terms - first);
    T buffers[2][kSumBlock];
    const T* x =
        adjacent_terms(*machine.simd, args.x.line(line), args.x.along, first, count, buffers[0]);
    const T* y = args.term != Term::product
                     ? x
                     : adjacent_terms(*machine.simd, args.y.line(line), args.y.along, first, count,
                                      buffers[1]);
    const T centre = args.centre == nullptr ? 0 : args.centre[line];
    totals[task] = machine.simd->loops<T>().sum_block(args.term, x, y, centre, count);
  });
}

// Writes totals[block, line]. Neighbouring lines must be adjacent in runs of `run`.
template <class S, class T>
void sum_across(const Machine& machine, const SumArgs<S>& args, int64_t run, int64_t blocks,
                T* totals) {
  const int64_t terms = args.x.along.count();
  const int64_t lines = args.x.lines.count();
  const int64_t strips_in_run = ceil_div(run, kMaxColumnSums);
  const int64_t strips = lines / run * strips_in_run;
  const int64_t work = lesser(terms, kSumBlock) * lesser(run, kMaxColumnSums);
  parallel_each(machine.pool, blocks * strips, work, [&](int64_t task) {
    const int64_t block = task / strips;
    const int64_t column = task % strips_in_run * kMaxColumnSums;
    const int64_t line = task % strips / strips_in_run * run + column;
    const int64_t count = lesser(kSumBlock, terms - block * kSumBlock);
    int64_t offsets[2][kSumBlock];
    const auto rows = [&](const Lines<const S>& of, int64_t* into) {
      Cursor(of.along, block * kSumBlock).take_offsets(count, into);
      return OffsetRows<const S>{of.line(line), into};
    };
    const auto x = rows(args.x, offsets[0]);
    machine.simd->storage<S>().sum_columns(
        args.term, x, args.term == Term::product ? rows(args.y, offsets[1]) : x,
        args.centre == nullptr ? nullptr : args.centre + line, count,
        lesser(kMaxColumnSums, run - column), totals + block * lines + line);
  });
}

template <class T>
void multiply_lines(const Machine& machine, const SumArgs<T>& args) {
  const bool on_vectors =
      machine.simd != nullptr && args.x.along.rank == 1 && args.x.along[0].stride == 1;
  const auto plain = [&](int64_t line) {
    args.out[line] =
        on_vectors ? machine.simd->loops<T>().product_of(args.x.line(line), args.x.along[0].size)
                   : spec::product_of_line<spec::Multiplication<T>>(args.x, line);
  };
  if (args.term == Term::factor) {
    return parallel_each(machine.pool, args.x.lines.count(), args.x.along.count() + kSumLanes,
                         plain);
  }
  fold_unbounded(machine, args.x, plain,
                 [&](int64_t line) { args.out[line] = spec::sum_of_line(args, line); });
}

}  // namespace

template <class S>
void run(const Machine& machine, const SumArgs<S>& args) {
  using T = Compute<S>;
  if constexpr (std::is_same_v<S, T>) {
    if (args.term == Term::factor || args.term == Term::unbounded_factor) {
      return multiply_lines(machine, args);
    }
  }
  const int64_t lines = args.x.lines.count();
  const int64_t blocks = ceil_div(args.x.along.count(), kSumBlock);
  if (machine.simd == nullptr || lines * blocks == 0) {
    return parallel_each(machine.pool, lines, 4 * args.x.along.count() + kSumLanes,
                         [&](int64_t line) { args.out[line] = spec::sum_of_line(args, line); });
  }
  const Layout::Dim x_run = args.x.lines.innermost();
  const Layout::Dim y_run = args.term == Term::product ? args.y.lines.innermost() : x_run;
  const int64_t length = std::gcd(x_run.size, y_run.size);
  const bool across =
      x_run.stride == 1 && y_run.stride == 1 && length >= machine.simd->loops<T>().lanes;
  const Buffer<T> partial = blocks == 1 ? nullptr : allocate<T>(lines * blocks);
  T* totals = blocks == 1 ? args.out : partial.get();
  if (across) {
    sum_across(machine, args, length, blocks, totals);
  } else {
    sum_along(machine, args, blocks, totals);
  }
  if (blocks == 1) return;
  const Lines<const T> next{totals, {{lines, across ? 1 : blocks}}, {{blocks, across ? lines : 1}}};
  run(machine, SumArgs<T>{Term::value, next, next, nullptr, args.out});
}

SAMEBITS_STORED_TYPES(SAMEBITS_CPU_KERNEL, SumArgs)

}  // namespace samebits::cpu

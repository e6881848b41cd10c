// The results of spec/unbounded.h's rules, at the plain rules' speed wherever the two agree.
#pragma once

#include <cfenv>

#include "cpu/cursor.h"
#include "cpu/kernels.h"

namespace samebits::cpu {

// Whether `work`, which must store its results, overflowed or underflowed on this thread.
template <class Work>
bool leaves_range(const Work& work) {
  constexpr int kFlags = FE_OVERFLOW | FE_UNDERFLOW;
  if (std::fetestexcept(kFlags) != 0) std::feclearexcept(kFlags);
  asm volatile("" ::: "memory");
  work();
  asm volatile("" ::: "memory");
  return std::fetestexcept(kFlags) != 0;
}

template <class T>
bool exceeds_one(const Lines<const T>& x, int64_t line) {
  const T* terms = x.line(line);
  const int64_t stride = x.along.innermost().stride;
  const int64_t count = x.along.count();
  if (count == 0) return false;
  int found = 0;
  Cursor(x.along, 0).for_each_run(count, [&](int64_t, int64_t offset, int64_t length) {
    for (int64_t i = 0; i < length; ++i) found |= spec::abs(terms[offset + i * stride]) > 1 ? 1 : 0;
  });
  return found != 0;
}

// Calls plain(line) for each line, and then unbounded(line) where that could give another result.
// Neither may write to `x`.
template <class T, class Plain, class Unbounded>
void fold_unbounded(const Machine& machine, const Lines<const T>& x, const Plain& plain,
                    const Unbounded& unbounded) {
  const int64_t work_each = 4 * x.along.count() + kSumLanes;
  if (machine.simd == nullptr) {
    return parallel_each(machine.pool, x.lines.count(), work_each, unbounded);
  }
  // Reading the flags costs as much as a short line.
  const int64_t batch = ceil_div(1024, work_each);
  parallel_ranges(machine.pool, x.lines.count(), work_each, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t last = lesser(first + batch, end);
      const auto fold_plainly = [&] {
        for (int64_t line = first; line < last; ++line) plain(line);
      };
      if (!leaves_range(fold_plainly)) continue;
      for (int64_t line = first; line < last; ++line) {
        if (exceeds_one(x, line)) unbounded(line);
      }
    }
  });
}

}  // namespace samebits::cpu

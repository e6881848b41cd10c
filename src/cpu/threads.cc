#include "cpu/threads.h"

#include <atomic>
#include <vector>

namespace samebits::cpu {

void ThreadPool::run_tasks(int threads, int64_t count,
                           const std::function<void(int64_t)>& task) const {
  struct alignas(64) Range {
    std::atomic<int64_t> next;
    int64_t end;
  };
  std::vector<Range> ranges(threads);
  for (int thread = 0; thread < threads; ++thread) {
    ranges[thread].next.store(count * thread / threads, std::memory_order_relaxed);
    ranges[thread].end = count * (thread + 1) / threads;
  }
  // Taking small tasks one by one would cost as much as doing them.
  const int64_t bite = 1 + count / (int64_t{256} * threads);
  run_on_threads(*this, threads, [&](int thread) {
    for (int turn = 0; turn < threads; ++turn) {
      Range& range = ranges[(thread + turn) % threads];
      while (range.next.load(std::memory_order_relaxed) < range.end) {
        const int64_t first = range.next.fetch_add(bite, std::memory_order_relaxed);
        for (int64_t i = first; i < lesser(first + bite, range.end); ++i) task(i);
      }
    }
  });
}

}  // namespace samebits::cpu

// Work sharing over a pool that the host program supplies.
#pragma once

#include <algorithm>
#include <functional>

#include "cpu/ieee_scope.h"
#include "spec/scalar.h"

namespace samebits::cpu {

class ThreadPool {
 public:
  virtual ~ThreadPool() = default;
  // The number of threads that `run` would use now: 1 from inside a task.
  virtual int threads() const = 0;
  // Calls task(0) to task(count - 1), in parallel, and passes an exception on.
  virtual void run(int count, const std::function<void(int)>& task) const = 0;
  // Shares `count` tasks among that many threads. Each starts on a range of its own, which keeps
  // its data in its cache from one op to the next, and then helps with the others'.
  virtual void run_tasks(int threads, int64_t count,
                         const std::function<void(int64_t)>& task) const;
};

// Below this many simple operations, waking another thread costs more than it saves.
inline constexpr int64_t kMinimumTaskWork = 16384;

inline int useful_threads(const ThreadPool& pool, int64_t count, int64_t work_each) {
  const int64_t grain = ceil_div(kMinimumTaskWork, std::max<int64_t>(work_each, 1));
  return count < 2 * grain ? 1 : static_cast<int>(lesser(pool.threads(), count / grain));
}

// Whether equal tasks leave no thread idle for long.
inline bool shares_well(int64_t tasks, int threads) {
  return tasks % threads == 0 || tasks >= int64_t{8} * threads;
}

template <class Task>
void run_on_threads(const ThreadPool& pool, int threads, const Task& task) {
  const auto exact = [&task](int thread) {
    const IeeeScope scope;
    task(thread);
  };
  if (threads == 1) return exact(0);
  pool.run(threads, std::cref(exact));
}

// Gives each thread one range: body(begin, end).
template <class Body>
void parallel_ranges(const ThreadPool& pool, int64_t count, int64_t work_each, const Body& body) {
  if (count == 0) return;
  const int threads = useful_threads(pool, count, work_each);
  run_on_threads(pool, threads, [&](int thread) {
    body(count * thread / threads, count * (thread + 1) / threads);
  });
}

template <class Body>
void parallel_each(const ThreadPool& pool, int64_t count, int64_t work_each, const Body& body) {
  parallel_ranges(pool, count, work_each, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

// For tasks of uneven size.
template <class Body>
void parallel_tasks(const ThreadPool& pool, int64_t count, int64_t work_each, const Body& body) {
  const int threads = useful_threads(pool, count, work_each);
  if (threads == 1) {
    const IeeeScope scope;
    for (int64_t task = 0; task < count; ++task) body(task);
    return;
  }
  pool.run_tasks(threads, count, std::cref(body));
}

}  // namespace samebits::cpu

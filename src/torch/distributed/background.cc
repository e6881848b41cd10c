#include "torch/distributed/background.h"

#include <c10/util/thread_name.h>
#include <pthread.h>

#include <condition_variable>
#include <list>
#include <set>
#include <thread>

#include "torch/support/thread_mode.h"
#include "torch/support/torch_threads.h"

namespace samebits::bridge {
namespace {

// It starts a thread whenever a job could run and none is free.
class JobPool {
 public:
  void submit(BackgroundJob job) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(job));
    ++unfinished_;
    wake();
  }

  bool has_transfers() {
    const std::lock_guard lock(mutex_);
    return !waiting_.empty() || !busy_.empty();
  }

  void finish() {
    std::unique_lock lock(mutex_);
    all_finished_.wait(lock, [&] { return unfinished_ == 0; });
  }

 private:
  std::list<BackgroundJob>::iterator runnable() {
    return std::find_if(waiting_.begin(), waiting_.end(),
                        [&](const BackgroundJob& job) { return !busy_.contains(job.lane); });
  }

  void wake() {
    if (runnable() == waiting_.end()) return;
    if (idle_ > 0) return can_run_.notify_one();
    std::thread(&JobPool::serve, this).detach();
    ++idle_;
  }

  [[noreturn]] void serve() {
    c10::setThreadName(kBackgroundThreadName);
    keep_ops_on_this_thread();  // a team of its own would compete with the backward pass
    std::unique_lock lock(mutex_);
    while (true) {
      can_run_.wait(lock, [&] { return runnable() != waiting_.end(); });
      --idle_;
      run_next(lock);
      ++idle_;
      if (--unfinished_ == 0) all_finished_.notify_all();
    }
  }

  // Releasing a tensor may take Python's lock, so the functions are dropped outside ours.
  void run_next(std::unique_lock<std::mutex>& lock) {
    const auto next = runnable();
    BackgroundJob job = std::move(*next);
    waiting_.erase(next);
    busy_.insert(job.lane);
    wake();
    lock.unlock();
    job.transfer();
    lock.lock();
    busy_.erase(job.lane);
    wake();
    lock.unlock();
    job.announce();
    job = {};
    lock.lock();
  }

  std::mutex mutex_;
  std::condition_variable can_run_;
  std::condition_variable all_finished_;
  std::list<BackgroundJob> waiting_;
  std::set<const void*> busy_;
  int idle_ = 0;
  int unfinished_ = 0;
};

// Never destroyed, since its threads never end. A forked child has none of them.
JobPool& job_pool() {
  static JobPool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new JobPool; });
    return new JobPool;
  }();
  return *pool;
}

}  // namespace

void run_in_background(BackgroundJob job) { job_pool().submit(std::move(job)); }
bool transfers_are_pending() { return job_pool().has_transfers(); }
void finish_background_jobs() { job_pool().finish(); }

}  // namespace samebits::bridge

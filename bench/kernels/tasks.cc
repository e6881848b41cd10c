// A model of 64 cores. The kernels plan for them, every task is timed on one real core, and the
// times are laid out as the scheduler would. It leaves out waking threads and sharing memory.
#include <cstdio>
#include <numeric>

#include "cpu/device.h"
#include "jobs.h"

namespace samebits::bench {
namespace {

constexpr int kCores = 64;

struct Account {
  double saved = 0;  // seconds, by running tasks side by side
  // Of the parallel step with the most work.
  double work = 0;
  int64_t tasks = 0;
  double balance = 0;  // the mean core's time over the busiest one's
};

class ModelPool final : public cpu::ThreadPool {
 public:
  int threads() const override { return in_task_ ? 1 : kCores; }

  void run(int count, const std::function<void(int)>& task) const override {
    run_tasks(count, count, [&](int64_t i) { task(static_cast<int>(i)); });
  }

  // Each task goes to the core that is free first.
  void run_tasks(int threads, int64_t count,
                 const std::function<void(int64_t)>& task) const override {
    std::vector<double> busy(threads);
    in_task_ = true;
    for (int64_t i = 0; i < count; ++i) {
      *std::min_element(busy.begin(), busy.end()) += seconds_of([&] { task(i); });
    }
    in_task_ = false;
    const double work = std::reduce(busy.begin(), busy.end());
    const double longest = *std::max_element(busy.begin(), busy.end());
    account.saved += work - longest;
    if (work > account.work) account = {account.saved, work, count, work / kCores / longest};
  }

  mutable Account account;

 private:
  mutable bool in_task_ = false;
};

void report() {
  constexpr int kRounds = 9;
  const ModelPool pool;
  const auto device = cpu::make_device(cpu::find_isa(""), pool);
  std::printf("\n| On %d modelled cores | Tasks | Balance | Speed-up |\n|---|---|---|---|\n",
              kCores);
  for (const Job& job : narrow_jobs()) {
    // One interruption would spoil a task's time, so the best round counts.
    Account best;
    double speed_up = 0;
    for (int round = 0; round < kRounds; ++round) {
      pool.account = {};
      const double seconds = seconds_of([&] { job.run(*device); });
      if (seconds / (seconds - pool.account.saved) < speed_up) continue;
      speed_up = seconds / (seconds - pool.account.saved);
      best = pool.account;
    }
    std::printf("| %s | %lld | %.0f%% | %.0f |\n", job.name.c_str(),
                static_cast<long long>(best.tasks), 100 * best.balance, speed_up);
  }
}

}  // namespace
}  // namespace samebits::bench

int main() { samebits::bench::report(); }

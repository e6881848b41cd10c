#include "torch/support/torch_threads.h"

#include <ATen/Parallel.h>

#include <atomic>

// These bind to the OpenMP runtime that PyTorch has loaded: GNU's, LLVM's and Intel's all have
// them. With -fopenmp we would need the compiler's, and a second runtime's threads would compete.
extern "C" {
void GOMP_parallel(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
int omp_get_num_threads() noexcept;
int omp_get_thread_num() noexcept;
void omp_set_num_threads(int threads) noexcept;
}

namespace samebits::bridge {
namespace {

// What at::parallel_for does under OpenMP, with a grain of one task.
struct ParallelRegion {
  int count;
  const std::function<void(int)>& task;
  std::atomic_flag has_failed;
  std::exception_ptr failure;

  static void enter(void* argument) {
    auto& self = *static_cast<ParallelRegion*>(argument);
    const int thread = omp_get_thread_num();
    const auto share = static_cast<int>(ceil_div(self.count, omp_get_num_threads()));
    const int end = std::min(self.count, (thread + 1) * share);
    const at::internal::ThreadIdGuard numbered(thread);
    const c10::ParallelGuard inside(true);
    try {
      for (int i = thread * share; i < end; ++i) self.task(i);
    } catch (...) {
      if (!self.has_failed.test_and_set()) self.failure = std::current_exception();
    }
  }
};

class TorchThreads final : public cpu::ThreadPool {
 public:
  int threads() const override { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

  void run(int count, const std::function<void(int)>& task) const override {
    if (AT_PARALLEL_OPENMP && count > 1 && threads() > 1) {
      ParallelRegion region{count, task};
      GOMP_parallel(ParallelRegion::enter, &region, 0, 0);
      if (region.failure) std::rethrow_exception(region.failure);
      return;
    }
    at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) task(static_cast<int>(i));
    });
  }
};

}  // namespace

const cpu::ThreadPool& torch_threads() {
  static const auto* const pool = new TorchThreads;
  return *pool;
}

void keep_ops_on_this_thread() {
  at::internal::lazy_init_num_threads();  // or PyTorch would set the count again on first use
  if (AT_PARALLEL_OPENMP) omp_set_num_threads(1);
}

}  // namespace samebits::bridge

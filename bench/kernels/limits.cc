// Each kernel's share of this machine's limit: its fused multiply-adds, or its memory's bandwidth.
// The limit is measured again beside every run, since a shared machine's speed varies.
#include <omp.h>

#include <cstdio>

#include "cpu/device.h"
#include "jobs.h"

namespace samebits::bench {
namespace {

class OpenMpPool final : public cpu::ThreadPool {
 public:
  int threads() const override { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

  void run(int count, const std::function<void(int)>& task) const override {
#pragma omp parallel for
    for (int i = 0; i < count; ++i) task(i);
  }
};

// Independent chains in registers. Returns the number of multiply-adds.
template <int kBytes>
SAMEBITS_INLINE double spin() {
  typedef float Vector __attribute__((vector_size(kBytes)));  // `using` would drop the size
  constexpr int kChains = 12;
  constexpr int kSteps = 1 << 20;
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  Vector total{};
  for (const Vector& chain : chains) total += chain;
  float lanes[kBytes / sizeof(float)];
  std::memcpy(lanes, &total, kBytes);
  for (const float lane : lanes) opaque = lane;
  return double{kSteps} * kChains * kBytes / sizeof(float);
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) double spin_avx512() { return spin<64>(); }
__attribute__((target("avx2,fma"))) double spin_avx2() { return spin<32>(); }
double spin_widest() { return __builtin_cpu_supports("avx512f") ? spin_avx512() : spin_avx2(); }
#else
double spin_widest() { return spin<16>(); }
#endif

double multiply_adds_per_second(const cpu::ThreadPool& pool) {
  std::vector<double> done(pool.threads());
  const double seconds =
      seconds_of([&] { pool.run(pool.threads(), [&](int i) { done[i] = spin_widest(); }); });
  return done[0] * pool.threads() / seconds;
}

// Read and written, by a copy that is far larger than the caches.
double bytes_per_second(const cpu::ThreadPool& pool) {
  constexpr std::size_t kBytes = std::size_t{128} << 20;
  static std::vector<char> memory(2 * kBytes, 1);
  const std::size_t part = kBytes / pool.threads();
  const auto copy = [&](int i) {
    std::memcpy(&memory[kBytes + i * part], &memory[i * part], part);
  };
  return 2 * kBytes / seconds_of([&] { pool.run(pool.threads(), copy); });
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void report() {
  constexpr int kRounds = 11;
  const OpenMpPool pool;
  const auto device = cpu::make_device(cpu::find_isa(""), pool);
  std::vector<double> peaks;
  std::vector<double> bandwidths;
  std::printf("\n| Kernel | Limit | Share of it |\n|---|---|---|\n");
  for (const Job& job : large_jobs()) {
    std::vector<double> of_peak;
    std::vector<double> of_bandwidth;
    for (int round = 0; round < kRounds; ++round) {
      bandwidths.push_back(bytes_per_second(pool));
      peaks.push_back(multiply_adds_per_second(pool));
      const double seconds = seconds_of([&] { job.run(*device); });
      of_peak.push_back(job.multiply_adds / seconds / peaks.back());
      of_bandwidth.push_back(job.bytes / seconds / bandwidths.back());
    }
    const double arithmetic = median(of_peak);
    const double memory = median(of_bandwidth);
    std::printf("| %s | %s | %.0f%% |\n", job.name.c_str(), arithmetic > memory ? "FMA" : "memory",
                100 * std::max(arithmetic, memory));
  }
  std::printf("\nOn %d threads, the limits are %.0f GFLOP/s and %.0f GB/s.\n", pool.threads(),
              2e-9 * median(peaks), 1e-9 * median(bandwidths));
}

}  // namespace
}  // namespace samebits::bench

int main() { samebits::bench::report(); }

// Runs the CPU kernels' case list, and some more, on a GPU or the emulation, and compares every bit
// with the CPU's. The arguments are names of families. None means all, and --quick all but the huge
// ones.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "composite/self_test.h"
#include "cuda/gemm_plan.h"
#include "gpu_cases.h"
#include "rig.h"
#include "test_device.h"

namespace samebits::test {
namespace {

// One case in three is left to the planner. The others go through every tiling and span.
cuda::Tuning tuning_for(int seed) {
  constexpr int64_t kSpans[] = {256, 4096, 65536, 0, 0};
  if (seed % 3 == 0) return {};
  return {static_cast<int>(seed % std::size(cuda::kTilings)), kSpans[seed % std::size(kSpans)]};
}

bool agrees(const Family& family, int seed, const Device& cpu, cuda::Backend& gpu) {
  Arena expected(seed);
  family.run(expected, cpu);
  Arena actual(seed, &rig());
  rig().begin_case(seed);
  gpu.tune(tuning_for(seed));
  family.run(actual, gpu);
  rig().end_case();
  const std::optional<std::size_t> wrong = actual.first_difference(expected);
  if (!wrong) return true;
  std::printf("%s: allocation %zu differs with seed %d\n", family.name.data(), *wrong, seed);
  return false;
}

int check(std::span<char*> names) {
  std::string obstacle;
  const std::unique_ptr<cuda::Backend> gpu(samebits_open_gpu(rig().gpu_index(), rig(), obstacle));
  if (gpu == nullptr) throw std::runtime_error(obstacle);
  const TestDevice cpu("");
  std::vector<Family> chosen(families().begin(), families().end());
  chosen.insert(chosen.end(), gpu_families().begin(), gpu_families().end());
  const bool quick = names.size() == 1 && names[0] == std::string_view("--quick");
  std::erase_if(chosen, [&](const Family& family) {
    if (quick) return family.name == "long_sum" || family.name == "huge_softmax";
    return !names.empty() && std::find(names.begin(), names.end(), family.name) == names.end();
  });
  if (chosen.size() < names.size()) throw std::runtime_error("a family's name is unknown");
  int failures = 0;
  for (const Device* device : {&*cpu, static_cast<const Device*>(gpu.get())}) {
    const uint64_t digest = composite::run_self_test(*device);
    if (digest == composite::kSelfTestDigest) continue;
    std::printf("the self-test gives %#018lx\n", digest);
    ++failures;
  }
  for (const Family& family : chosen) {
    const auto start = std::chrono::steady_clock::now();
    const int cases = scaled(family.cases);
    int equal = 0;
    for (int seed = 0; seed < cases; ++seed) equal += agrees(family, seed, *cpu, *gpu) ? 1 : 0;
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::printf("%s: %d of %d cases equal the CPU's (%.1f s)\n", family.name.data(), equal, cases,
                time.count());
    std::fflush(stdout);
    failures += cases - equal;
  }
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace samebits::test

int main(int count, char** words) {
  try {
    return samebits::test::check({words + 1, words + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}

// Calls of the CPU's kernels, with the work that each cannot avoid.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "spec/device.h"

namespace samebits::bench {

struct Job {
  std::string name;
  double multiply_adds;
  double bytes;  // of its inputs and outputs, each counted once
  std::function<void(const Device&)> run;
};

// Large enough to meet the limit of arithmetic or of memory.
std::vector<Job> large_jobs();
// Hard to share among many threads: one sample, or a small result.
std::vector<Job> narrow_jobs();

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace samebits::bench

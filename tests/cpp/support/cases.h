// For each kernel, a generator of seeded calls. The property tests and the golden digests share it.
#pragma once

#include <ostream>
#include <span>
#include <string_view>

#include "arena.h"
#include "spec/device.h"

namespace samebits::test {

using enum Arena::Strides;
using Sizes = std::vector<int64_t>;

struct Family {
  std::string_view name;
  void (*run)(Arena& arena, const Device& device);
  int cases;

  friend std::ostream& operator<<(std::ostream& out, const Family& self) {
    return out << self.name;
  }
};

std::vector<Family> pointwise_families();
std::vector<Family> reduction_families();
std::vector<Family> matrix_families();
std::vector<Family> window_families();
std::vector<Family> sequence_families();
std::vector<Family> normalization_families();
// All of those.
std::span<const Family> families();

// SAMEBITS_TEST_PERCENT=1000 runs ten times the cases.
int scaled(int cases);

}  // namespace samebits::test

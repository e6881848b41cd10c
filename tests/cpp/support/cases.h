// For each kernel, a generator of seeded calls. The property tests and the golden digests share it.
#pragma once

#include <ostream>
#include <span>
#include <string_view>

#include "arena.h"
#include "spec/device.h"

namespace samebits::test {

struct Family {
  std::string_view name;
  void (*run)(Arena& arena, const Device& device);
  int cases;

  friend std::ostream& operator<<(std::ostream& out, const Family& self) {
    return out << self.name;
  }
};

std::span<const Family> families();

// SAMEBITS_TEST_PERCENT=1000 runs ten times the cases.
int scaled(int cases);

}  // namespace samebits::test

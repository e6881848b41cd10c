// What check_cases.cc needs of a GPU. real_rig.cu and emulated_rig.cc each supply it.
#pragma once

#include <memory_resource>

#include "cuda/backend.h"

namespace samebits::test {

// Its memory resource gives memory that both the host and the GPU can touch.
class Rig : public cuda::Host, public std::pmr::memory_resource {
 public:
  virtual int gpu_index() const = 0;
  virtual void begin_case(uint64_t seed) = 0;
  // Waits for the GPU, and throws if a kernel failed.
  virtual void end_case() = 0;

 private:
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

Rig& rig();

}  // namespace samebits::test

// The CPU backend.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/threads.h"
#include "spec/device.h"

namespace samebits::cpu {

struct Simd;

struct Isa {
  std::string_view name;
  const Simd* simd;  // null for "scalar", which runs the spec functions
};

// Those that this build has and this CPU runs, fastest first.
std::vector<Isa> available_isas();

// The fastest if `name` is empty. Throws std::invalid_argument if it is not available.
Isa find_isa(std::string_view name);

// `pool` must outlive the device.
std::unique_ptr<Device> make_device(const Isa& isa, const ThreadPool& pool);

}  // namespace samebits::cpu

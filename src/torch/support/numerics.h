// The numerics version in force. It chooses each op's definition as the guards are installed
// (op_policy.cc), and no kernel reads it.
#pragma once

#include <atomic>

namespace samebits::bridge {

inline constexpr int kLatestNumerics = 2;

inline std::atomic<int> numerics_version = 1;

}  // namespace samebits::bridge

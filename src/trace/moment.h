// Who is running and when, for telling whether two accesses are ordered.
#pragma once

#include <cstdint>

namespace samebits::trace {

struct Moment {
  static constexpr std::uint64_t kMainActor = 1;

  std::uint64_t actor = 0;  // a thread, or a task of a pool; 0 if it is not known
  std::uint64_t time = 0;   // moves on only when an actor starts, signals or waits for another

  bool operator==(const Moment&) const = default;
};

using MomentSource = Moment (*)();

}  // namespace samebits::trace

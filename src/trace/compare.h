// Finds the first cause of a difference between two recordings.
#pragma once

#include "trace/cause.h"
#include "trace/survey.h"

namespace samebits::trace {

// The values are the commands' exit statuses.
enum class Outcome : std::uint8_t { same, different, unknown };

struct Comparison {
  Outcome outcome;
  std::optional<Cause> cause;  // if different
  std::vector<std::string> remarks;
  Survey surveys[2];
  uint64_t equal_steps;
};

// Throws Unreadable.
Comparison compare(const Chain& first, const Chain& second);

}  // namespace samebits::trace

// The threads that run reductions of CPU tensors while their caller goes on.
#pragma once

#include <functional>

#include "samebits/samebits.h"

namespace samebits::bridge {

// Neither function may throw.
struct BackgroundJob {
  const void* lane;  // the transfers of one lane run one at a time, in order
  std::function<void()> transfer;
  // Runs the user's callbacks, which may wait for later jobs, and so does not hold the lane.
  std::function<void()> announce;
};

void run_in_background(BackgroundJob job);

bool transfers_are_pending();

// Returns when no job is left.
SAMEBITS_API void finish_background_jobs();

}  // namespace samebits::bridge

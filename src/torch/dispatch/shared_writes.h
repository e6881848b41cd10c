// Notices when an op changes a tensor or a generator that another thread or task changed last.
// Whether anything ordered the two is for the listener to say, since only Python sees its waits.
#pragma once

#include <ATen/core/stack.h>

#include "torch/support/op_policy.h"
#include "trace/moment.h"

namespace samebits::bridge {

enum class Write : std::uint8_t {
  none,
  update,           // the new values depend on the old
  replacement,      // they do not
  scattered_sum,    // an update of some elements, which may not be the other's
  draw,             // from a generator of the script's own
  streamless_draw,  // from the main thread's generator, by a thread that we did not see start
};

using WriteListener = void (*)(Write write, trace::Moment earlier);

// Null pointers switch it off.
SAMEBITS_API void watch_shared_writes(trace::MomentSource moments, WriteListener listener);

// Whether the caller's next write would be noted.
bool writes_are_noted();

class SharedWrites {
 public:
  SharedWrites(const c10::OperatorHandle& op, const OpPolicy& policy);

  // Before the op runs.
  void check(const torch::jit::Stack& stack) const {
    if (write_ != Write::none || generator_argument_ >= 0) check_arguments(stack);
  }

 private:
  void check_arguments(const torch::jit::Stack& stack) const;

  int arguments_;
  int generator_argument_;
  Write write_ = Write::none;
  int written_argument_ = 0;
  int training_argument_ = -1;  // a batch norm changes its running statistics only if this is true
};

}  // namespace samebits::bridge

// An op reduced to the few digests that comparisons need.
#pragma once

#include "trace/recording.h"

namespace samebits::trace {

struct Mark {
  Mark(const Op& op, uint64_t index, uint64_t step);

  uint64_t index;
  uint64_t step;
  // Equal for ops that did the same work, whatever they are called on each device.
  uint64_t work;
  // Equal for an op and its counterpart in the other run, whatever their values. The second also
  // survives edits to the script.
  uint64_t site;
  uint64_t loose_site;
  uint64_t inputs;  // with the other arguments
  uint64_t outputs;
  uint64_t shapes;  // of the outputs
  uint64_t generator;
  bool in_optimizer;

  // For counterparts. Results of other shapes cannot be compared. Inside an optimizer, an op with
  // other inputs may be a different part of another route, so the step's weights must decide.
  bool contradicts(const Mark& other, bool weights_differ = false) const {
    return shapes == other.shapes && outputs != other.outputs &&
           (!in_optimizer || weights_differ || inputs == other.inputs);
  }
};

}  // namespace samebits::trace

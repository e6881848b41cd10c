// Makes the order of a backward pass independent of which worker built each part of the graph.
//
// Among the nodes that are ready, autograd runs the one with the highest sequence number, and that
// order is the order of its sums. Each thread counts by itself, so a worker's numbers depend on the
// work that it happened to get before.
//
// Calls must not overlap: Python's lock is held for them.
#pragma once

#include <ATen/core/Tensor.h>

#include "samebits/samebits.h"

namespace samebits::bridge {

// This thread starts on a piece of work that another might have got. Without an end, the piece
// lasts until the next begins.
SAMEBITS_API void begin_work_item();
SAMEBITS_API void end_work_item();

// Whether any graph can have nodes from such work.
SAMEBITS_API bool has_work_items();

// Of the graph behind `roots`. None, if one item is the whole graph.
SAMEBITS_API std::size_t count_work_items(const std::vector<at::Tensor>& roots);

// Numbers their nodes above all others: items in the order that a depth-first search meets them,
// and an item's nodes in the order that they were made.
SAMEBITS_API void order_work_items(const std::vector<at::Tensor>& roots);

}  // namespace samebits::bridge

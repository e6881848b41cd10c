// The one order in which ranks and replicas combine: adjacent pairs, level by level, with an odd
// one moving up. Every whole node of that tree is an aligned run of a power of two leaves.
#pragma once

#include "torch/support/call.h"

namespace samebits::bridge {

enum class Combine : std::uint8_t { sum, mean, product, minimum, maximum };

// The type that values of `type` are combined in.
inline at::ScalarType wide_type(at::ScalarType type) {
  return type == at::kDouble ? at::kDouble : at::kFloat;
}

// Combines the rows, one for each leaf, in their wide type, with one op for each level. It may
// overwrite them.
Tensor fold_rows(const Tensor& rows, Combine how);

// The same for all the leaves of a tree, whose root goes to `result`.
void combine_rows(const Tensor& rows, Combine how, const Tensor& result);

struct Node {
  std::int64_t first;
  std::int64_t leaves;
};

// The fewest whole nodes that cover the leaves from `first` up to `end`, in order.
std::vector<Node> nodes_covering(std::int64_t first, std::int64_t end);

// Combines nodes as they come, from left to right, and keeps only those that lack a sibling so far.
class PartialTree {
 public:
  explicit PartialTree(Combine how = Combine::sum) : how_(how) {}

  // It may overwrite `total`, unless that is borrowed, as one of them may be.
  void push(Node node, const Tensor& total, bool is_borrowed = false);

  // Of the nodes that cover what was pushed.
  std::vector<Tensor> totals() const;

  // Once every leaf has been pushed.
  void finish(const Tensor& result);

 private:
  struct Entry {
    Node node;
    Tensor total;
    bool is_borrowed;
  };

  void merge_last_two();

  Combine how_;
  std::vector<Entry> entries_;
};

}  // namespace samebits::bridge

#include "torch/distributed/tree.h"

#include <ATen/ops/add.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/mul.h>

namespace samebits::bridge {
namespace {

void combine_pair(Tensor out, const Tensor& left, const Tensor& right, Combine how) {
  switch (how) {
    case Combine::product: at::mul_out(out, left, right); break;
    case Combine::minimum: at::minimum_out(out, left, right); break;
    case Combine::maximum: at::maximum_out(out, left, right); break;
    default: at::add_out(out, left, right);
  }
}

// With +0 added to a sum, a term of zeros is the same as none.
void finish_root(const Tensor& total, std::int64_t leaves, Combine how, Tensor result) {
  if (how == Combine::sum) {
    at::add_out(result, total, 0);
  } else {
    result.copy_(how == Combine::mean ? total.add(0).div_(leaves) : total);
  }
}

}  // namespace

Tensor fold_rows(const Tensor& rows, Combine how) {
  Tensor level = rows.to(wide_type(rows.scalar_type()));
  for (std::int64_t count = rows.size(0); count > 1; count = level.size(0)) {
    const Tensor lefts = level.slice(0, 0, count - 1, 2);
    combine_pair(lefts, lefts, level.slice(0, 1, count, 2), how);
    level = level.slice(0, 0, count, 2);
  }
  return level[0];
}

void combine_rows(const Tensor& rows, Combine how, const Tensor& result) {
  finish_root(fold_rows(rows, how), rows.size(0), how, result);
}

std::vector<Node> nodes_covering(std::int64_t first, std::int64_t end) {
  std::vector<Node> nodes;
  while (first < end) {
    std::int64_t leaves = 1;
    while (first % (2 * leaves) == 0 && first + 2 * leaves <= end) leaves *= 2;
    nodes.push_back({first, leaves});
    first += leaves;
  }
  return nodes;
}

void PartialTree::push(Node node, const Tensor& total, bool is_borrowed) {
  entries_.push_back({node, total.to(wide_type(total.scalar_type())), is_borrowed});
  while (entries_.size() > 1) {
    const Node& left = entries_.end()[-2].node;
    if (left.leaves != entries_.back().node.leaves || left.first % (2 * left.leaves) != 0) break;
    merge_last_two();
  }
}

std::vector<Tensor> PartialTree::totals() const {
  std::vector<Tensor> totals;
  totals.reserve(entries_.size());
  for (const Entry& entry : entries_) totals.push_back(entry.total);
  return totals;
}

void PartialTree::finish(const Tensor& result) {
  while (entries_.size() > 1) merge_last_two();
  finish_root(entries_.at(0).total, entries_[0].node.leaves, how_, result);
}

void PartialTree::merge_last_two() {
  const Entry right = std::move(entries_.back());
  entries_.pop_back();
  Entry& left = entries_.back();
  const Tensor merged = left.is_borrowed ? right.total : left.total;
  combine_pair(merged, left.total, right.total, how_);
  left = {{left.node.first, left.node.leaves + right.node.leaves}, merged, false};
}

}  // namespace samebits::bridge

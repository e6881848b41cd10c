#include "torch/collectives/tree.h"

#include <ATen/ops/add.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>

namespace samebits::bridge {
namespace {

void combine_into(Tensor left, const Tensor& right, Combine how) {
  switch (how) {
    case Combine::product: left.mul_(right); break;
    case Combine::minimum: at::minimum_out(left, left, right); break;
    case Combine::maximum: at::maximum_out(left, left, right); break;
    default: left.add_(right);
  }
}

// With +0 added, a term of zeros is the same as none.
void finish_sum(const Tensor& total, Tensor result) { at::add_out(result, total, 0); }

}  // namespace

void combine_rows(const Tensor& rows, Combine how, const Tensor& result) {
  const std::int64_t leaves = rows.size(0);
  Tensor level = rows.to(wide_type(rows.scalar_type()));
  for (std::int64_t count = leaves; count > 1; count = level.size(0)) {
    combine_into(level.slice(0, 0, count - 1, 2), level.slice(0, 1, count, 2), how);
    level = level.slice(0, 0, count, 2);
  }
  const Tensor total = level.select(0, 0);
  if (how == Combine::sum) return finish_sum(total, result);
  if (how == Combine::mean) total.add_(0).div_(leaves);
  result.copy_(total);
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

void PartialSums::push(Node node, Tensor total) {
  nodes_.push_back(node);
  totals_.push_back(std::move(total));
  while (nodes_.size() > 1) {
    const Node& left = nodes_.end()[-2];
    if (left.leaves != nodes_.back().leaves || left.first % (2 * left.leaves) != 0) break;
    merge_last_two();
  }
}

void PartialSums::finish(const Tensor& result) {
  while (nodes_.size() > 1) merge_last_two();
  finish_sum(totals_.at(0), result);
}

void PartialSums::merge_last_two() {
  nodes_.end()[-2].leaves += nodes_.back().leaves;
  totals_.end()[-2].add_(totals_.back());
  nodes_.pop_back();
  totals_.pop_back();
}

}  // namespace samebits::bridge

// The upper levels of the chain sum, for many sums at once.
#pragma once

#include <vector>

#include "spec/sums.h"

namespace samebits::cpu {

// Takes the totals of consecutive nodes of one level, from a group's start, and adds them in
// groups of 16, level by level. A zero total's sign is unspecified until +0 is added.
template <class T>
class ChainTree {
 public:
  explicit ChainTree(int64_t width) : width_(width) {}

  void add(const T* totals) {
    add_at(0, totals);
    ++nodes_;
    std::size_t level = 0;
    for (int64_t span = kChainGroup; nodes_ % span == 0; span *= kChainGroup) carry(level++);
  }

  // Ends the sums and returns their totals, which last until the tree is destroyed.
  T* finish() {
    if (levels_.empty()) levels_.emplace_back(width_);
    for (std::size_t level = 0; level + 1 < levels_.size(); ++level) carry(level);
    return levels_.back().data();
  }

 private:
  void add_at(std::size_t level, const T* totals) {
    if (level == levels_.size()) levels_.emplace_back(width_);
    T* open = levels_[level].data();
    for (int64_t i = 0; i < width_; ++i) open[i] += totals[i];
  }

  void carry(std::size_t level) {
    add_at(level + 1, levels_[level].data());
    levels_[level].assign(width_, T(0));
  }

  int64_t width_;
  int64_t nodes_ = 0;
  std::vector<std::vector<T>> levels_;
};

}  // namespace samebits::cpu

// Non-maximum suppression: keeps each box, in order, unless it overlaps one that was kept.
#pragma once

#include <algorithm>
#include <vector>

#include "spec/suppression.h"

namespace samebits::composite {

// One array for each side, so that the search vectorises.
template <class T>
class KeptBoxes {
 public:
  void add(const Box<T>& box) {
    left_.push_back(box.left);
    top_.push_back(box.top);
    right_.push_back(box.right);
    bottom_.push_back(box.bottom);
  }

  bool suppress(const Box<T> box, double threshold) const {
    constexpr std::size_t kBlock = 256;
    int overlapping = 0;
    for (std::size_t first = 0; first < left_.size() && overlapping == 0; first += kBlock) {
      const std::size_t end = std::min(first + kBlock, left_.size());
#pragma omp simd reduction(+ : overlapping)
      for (std::size_t i = first; i < end; ++i) overlapping += overlap(i, box) > threshold ? 1 : 0;
    }
    return overlapping > 0;
  }

 private:
  SAMEBITS_INLINE T overlap(std::size_t i, const Box<T>& box) const {
    return intersection_over_union<T>({left_[i], top_[i], right_[i], bottom_[i]}, box);
  }

  std::vector<T> left_, top_, right_, bottom_;
};

// Each choice depends on all before it, so this runs on the host.
template <class T>
std::vector<int64_t> unsuppressed(const Box<T>* boxes, int64_t count, double threshold) {
  std::vector<int64_t> positions;
  KeptBoxes<T> kept;
  for (int64_t i = 0; i < count; ++i) {
    if (kept.suppress(boxes[i], threshold)) continue;
    kept.add(boxes[i]);
    positions.push_back(i);
  }
  return positions;
}

}  // namespace samebits::composite

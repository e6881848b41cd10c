// torchvision's non-maximum suppression. Its own kernels leave the compiler free to fuse a product
// into the union's area, and round the threshold on a GPU, either of which can keep another box.
#include "spec/suppression.h"

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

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

Results suppress_boxes(const Call& call) {
  const Tensor& boxes = call.tensor(0);
  const Tensor& scores = call.tensor(1);
  need(boxes.dim() == 2 && boxes.size(1) == 4 && scores.dim() == 1);
  need(scores.size(0) == boxes.size(0) && scores.device() == boxes.device());
  // torchvision takes mixed types on a GPU only.
  need(scores.scalar_type() == boxes.scalar_type() || !boxes.is_cpu());
  if (boxes.size(0) == 0) return {allocate_as(boxes, {0}, at::kLong)};
  const Tensor order = std::get<1>(scores.sort(/*stable=*/true, 0, /*descending=*/true));
  const Tensor sorted = widened(boxes).index_select(0, order).cpu().contiguous();
  const double threshold = call.scalar(2).toDouble();
  const std::vector<int64_t> kept = with_real_type(sorted, [&]<class T>(T) {
    const auto* rows = static_cast<const Box<T>*>(sorted.const_data_ptr());
    return unsuppressed(rows, sorted.size(0), threshold);
  });
  return {order.index_select(0, upload(order, kept))};
}

}  // namespace

void add_suppression(Table& table) { table.define_any("torchvision::nms", suppress_boxes); }

}  // namespace samebits::bridge

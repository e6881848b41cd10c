// torchvision's non-maximum suppression. Its own kernels leave the compiler free to fuse a product
// into the union's area, and round the threshold on a GPU, either of which can keep another box.
#include "composite/suppression.h"

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Results suppress_boxes(const Tensor& boxes, const Tensor& scores, const at::Scalar& iou_threshold) {
  decline_unless(boxes.dim() == 2 && boxes.size(1) == 4 && scores.dim() == 1,
                 "boxes of shape [N, 4], and scores of shape [N]");
  decline_unless(scores.size(0) == boxes.size(0) && scores.device() == boxes.device(),
                 "a score for each box, on its device");
  // torchvision takes mixed types on a GPU only.
  decline_unless(scores.scalar_type() == boxes.scalar_type() || !boxes.is_cpu(),
                 "boxes and scores of one type");
  if (boxes.size(0) == 0) return {allocate_as(boxes, {0}, at::kLong)};
  const Tensor order = std::get<1>(scores.sort(/*stable=*/true, 0, /*descending=*/true));
  const Tensor sorted = widened(boxes).index_select(0, order).cpu().contiguous();
  const double threshold = iou_threshold.toDouble();
  const std::vector<int64_t> kept = with_real_type(sorted, [&]<class T>(T) {
    const auto* rows = static_cast<const Box<T>*>(sorted.const_data_ptr());
    return composite::unsuppressed(rows, sorted.size(0), threshold);
  });
  return {order.index_select(0, upload(order, kept))};
}

const OpModule kSuppressionOps([](OpRegistry& registry) {
  registry.define("torchvision::nms(dets, scores, iou_threshold)", suppress_boxes);
});

}  // namespace
}  // namespace samebits::bridge

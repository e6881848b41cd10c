// The CTC loss and its gradient.
#include "spec/ctc.h"

#include <ATen/ops/stack.h>

#include "torch/support/floating.h"
#include "torch/support/scatter.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// Lengths decide shapes, so PyTorch too reads them on the host.
Sizes host_lengths(const Call& call, int i) {
  if (!call.is_tensor(i)) return call.integers(i);
  need(at::isIntegralType(call.tensor(i).scalar_type(), false));
  const Tensor lengths = call.tensor(i).to(at::kCPU, at::kLong).contiguous();
  return Sizes(at::IntArrayRef(lengths.const_data_ptr<int64_t>(), lengths.numel()));
}

class Alignments {
 public:
  // The call's arguments from `first` on are log_probs, targets, input_lengths and target_lengths.
  Alignments(const Call& call, int first, int64_t blank) : log_probs_(call.floating(first)) {
    const Tensor& targets = call.tensor(first + 1);
    const Sizes inputs = host_lengths(call, first + 2);
    const Sizes labels = host_lengths(call, first + 3);
    need(log_probs_.dim() == 3 && log_probs_.numel() > 0 && blank >= 0 &&
         blank < log_probs_.size(2));
    const int64_t samples = log_probs_.size(1);
    need(std::ssize(inputs) == samples && std::ssize(labels) == samples);
    need(targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == samples));
    Sizes starts;
    int64_t end = 0;
    for (int64_t i = 0; i < samples; ++i) {
      need(inputs[i] >= 0 && inputs[i] <= log_probs_.size(0) && labels[i] >= 0 &&
           labels[i] <= targets.size(-1));
      starts.push_back(targets.dim() == 1 ? end : i * targets.size(1));
      end += labels[i];
    }
    need(targets.dim() == 2 || end == targets.numel());
    need(targets.scalar_type() == at::kLong || targets.scalar_type() == at::kInt);

    lengths_ = at::stack({upload(log_probs_, inputs), upload(log_probs_, labels)});
    const int64_t longest = *std::max_element(labels.begin(), labels.end());
    const Tensor steps = count_up(log_probs_, longest);
    const Tensor beyond = steps.ge(lengths_[1].unsqueeze(1));
    const Tensor places =
        steps.add(upload(log_probs_, starts).unsqueeze(1)).masked_fill_(beyond, 0);
    classes_ = lengths_.new_full({samples, 2 * longest + 1}, blank);
    classes_.slice(1, 1, {}, 2)
        .copy_(targets.to(log_probs_.device()).take(places).masked_fill_(beyond, blank));
    need_within(classes_, 0, log_probs_.size(2));
    emissions_ = log_probs_.transpose(0, 1).gather(2, class_of_state());
  }

  // [sample, time, state]
  Tensor class_of_state() const {
    return classes_.unsqueeze(1).expand({-1, log_probs_.size(0), -1});
  }

  Tensor paths(bool backward) const {
    Tensor result = emissions_.new_full(emissions_.sizes(), -HUGE_VAL);
    with_real_type(result, [&]<class T>(T) {
      CtcStep<T> step{
          backward,      0, in<T>(emissions_), in<int64_t>(classes_), in<int64_t>(lengths_),
          out<T>(result)};
      for (int64_t i = 0; i < result.size(1); ++i) {
        step.time = backward ? result.size(1) - 1 - i : i;
        for_each(device(), classes_.numel(), 64, step);
      }
    });
    return result;
  }

  // Paths end in the last label or in the blank after it.
  Tensor losses(const Tensor& forward) const {
    const Tensor inputs = lengths_[0].unsqueeze(1);
    const Tensor last = lengths_[1].unsqueeze(1).mul(2);
    const Tensor end = last.add(inputs.sub(1).clamp_min_(0), forward.size(2));
    const Tensor blank = forward.flatten(1).gather(1, end);
    const Tensor label = forward.flatten(1).gather(1, end.sub(1).clamp_min_(0));
    const Tensor total = blank.logaddexp(label.masked_fill_(last.eq(0), -HUGE_VAL));
    return total.neg_().masked_fill_(inputs.add(last).eq(0), 0).squeeze(1);
  }

  // [time, sample, 1]
  Tensor is_padding() const {
    return count_up(lengths_, log_probs_.size(0)).unsqueeze(1).ge(lengths_[0]).unsqueeze(2);
  }

 private:
  Tensor log_probs_;
  Tensor lengths_;
  Tensor classes_;
  Tensor emissions_;
};

Results ctc_losses(const Call& call) {
  const Alignments alignments(call, 0, call.integer(4));
  const Tensor forward = alignments.paths(false);
  return {alignments.losses(forward), forward};
}

// As in PyTorch, this is the gradient by the logits behind normalised log probabilities.
Results ctc_gradient(const Call& call) {
  const Tensor& log_probs = call.floating(1);
  const Alignments alignments(call, 1, call.integer(7));
  const Tensor visits = alignments.paths(true);
  need(call.floating(6).sizes() == visits.sizes() && call.floating(5).numel() == visits.size(0));
  need(call.floating(0).sizes() == call.floating(5).sizes());
  const Tensor losses = call.floating(5).reshape({-1, 1});
  visits.add_(call.floating(6)).add_(losses.unsqueeze(2)).exp_();
  const Tensor result = log_probs.exp().contiguous();
  scatter_fold(Fold::sum, result.transpose(0, 1), 2, alignments.class_of_state(), visits, -1);
  result.mul_(call.floating(0).reshape({-1, 1}))
      .masked_fill_(losses.eq(HUGE_VAL), call.flag(8) ? 0 : kNan);
  return {result.masked_fill_(alignments.is_padding(), 0)};
}

}  // namespace

void add_ctc(Table& table) {
  table.define_floating("_ctc_loss _ctc_loss.Tensor", ctc_losses);
  table.define_floating("_ctc_loss_backward _ctc_loss_backward.Tensor", ctc_gradient);
}

}  // namespace samebits::bridge

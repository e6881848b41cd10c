// The CTC loss and its gradient.
#include "spec/ctc.h"

#include <ATen/ops/stack.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {

// Lengths decide shapes, so PyTorch too reads them on the host.
struct HostLengths : Sizes {};

template <>
struct Parameter<HostLengths> {
  static constexpr SchemaTypes kAccepts = schema::kIntList | schema::kTensor;
  static HostLengths read(const Call&, const c10::IValue& value) {
    if (!value.isTensor()) return {value.toDimVector()};
    decline_unless(at::isIntegralType(value.toTensor().scalar_type(), false), "integer lengths");
    const Tensor lengths = value.toTensor().to(at::kCPU, at::kLong).contiguous();
    return {Sizes(at::IntArrayRef(lengths.const_data_ptr<int64_t>(), lengths.numel()))};
  }
};

namespace {

struct CtcArguments {
  using Fields = FieldTypes<RealTensor, Tensor, HostLengths, HostLengths, int64_t>;
  Tensor log_probs;
  const Tensor& targets;
  Sizes input_lengths;
  Sizes target_lengths;
  int64_t blank;
};

class Alignments {
 public:
  explicit Alignments(const CtcArguments& given) : log_probs_(given.log_probs) {
    const Tensor& targets = given.targets;
    const Sizes& inputs = given.input_lengths;
    const Sizes& labels = given.target_lengths;
    const int64_t blank = given.blank;
    decline_unless(log_probs_.dim() == 3 && log_probs_.numel() > 0,
                   "log probabilities as [time, sample, class]");
    decline_unless(blank >= 0 && blank < log_probs_.size(2), "a blank among the classes");
    const int64_t samples = log_probs_.size(1);
    decline_unless(std::ssize(inputs) == samples && std::ssize(labels) == samples,
                   "two lengths for each sample");
    decline_unless(targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == samples),
                   "targets that are joined, or a row for each sample");
    Sizes starts;
    int64_t end = 0;
    for (int64_t i = 0; i < samples; ++i) {
      decline_unless(inputs[i] >= 0 && inputs[i] <= log_probs_.size(0) && labels[i] >= 0 &&
                         labels[i] <= targets.size(-1),
                     "lengths within the tensors");
      starts.push_back(targets.dim() == 1 ? end : i * targets.size(1));
      end += labels[i];
    }
    decline_unless(targets.dim() == 2 || end == targets.numel(),
                   "as many targets as their lengths add to");
    check_index_type(targets);

    lengths_ = at::stack({upload(log_probs_, inputs), upload(log_probs_, labels)});
    const int64_t longest = *std::max_element(labels.begin(), labels.end());
    const Tensor steps = count_up(log_probs_, longest);
    const Tensor beyond = steps.ge(lengths_[1].unsqueeze(1));
    const Tensor places =
        steps.add(upload(log_probs_, starts).unsqueeze(1)).masked_fill_(beyond, 0);
    classes_ = lengths_.new_full({samples, 2 * longest + 1}, blank);
    classes_.slice(1, 1, {}, 2)
        .copy_(targets.to(log_probs_.device()).take(places).masked_fill_(beyond, blank));
    check_index_range(classes_, 0, log_probs_.size(2));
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

Results ctc_losses(const CtcArguments& given) {
  const Alignments alignments(given);
  const Tensor forward = alignments.paths(false);
  return {alignments.losses(forward), forward};
}

// As in PyTorch, this is the gradient by the logits behind normalised log probabilities.
Results ctc_gradient(const RealTensor& gradient, const CtcArguments& given,
                     const RealTensor& saved_losses, const RealTensor& log_alpha,
                     bool zero_infinity) {
  const Alignments alignments(given);
  const Tensor visits = alignments.paths(true);
  decline_unless(log_alpha.sizes() == visits.sizes() && saved_losses.numel() == visits.size(0),
                 "the forward pass's results");
  check_gradient_shape(gradient, saved_losses.sizes());
  const Tensor losses = saved_losses.reshape({-1, 1});
  visits.add_(log_alpha).add_(losses.unsqueeze(2)).exp_();
  const Tensor result = given.log_probs.exp().contiguous();
  scatter_fold(Fold::sum, result.transpose(0, 1), 2, alignments.class_of_state(), visits, -1);
  result.mul_(gradient.reshape({-1, 1}))
      .masked_fill_(losses.eq(HUGE_VAL), zero_infinity ? 0 : kNan);
  return {result.masked_fill_(alignments.is_padding(), 0)};
}

const OpModule kCtcOps([](OpRegistry& registry) {
  const std::string given = "log_probs, targets, input_lengths, target_lengths, blank";
  registry.define_floating("_ctc_loss _ctc_loss.Tensor(" + given + "; zero_infinity)", ctc_losses);
  registry.define_floating("_ctc_loss_backward _ctc_loss_backward.Tensor(grad, " + given +
                               ", neg_log_likelihood, log_alpha, zero_infinity)",
                           ctc_gradient);
});

}  // namespace
}  // namespace samebits::bridge

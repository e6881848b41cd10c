#include "torch/distributed/replicas.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>

#include "torch/distributed/group.h"
#include "torch/record/watcher.h"

namespace samebits::bridge {
namespace {

// A recording sees the gradients go in and the totals arrive, as with any other collective.
auto hidden_from_watcher() {
  Watcher::hide(true);
  return c10::make_scope_exit([] { Watcher::hide(false); });
}

}  // namespace

std::vector<std::int64_t> share_sizes(std::int64_t samples, std::int64_t full_batch,
                                      std::int64_t replicas) {
  // Batch norm cannot train on one sample, so a short batch goes to fewer replicas instead.
  const std::int64_t least = full_batch >= 2 * replicas ? 2 : 1;
  const std::int64_t used = std::clamp<std::int64_t>(samples / least, 1, replicas);
  std::vector<std::int64_t> sizes(replicas);
  for (std::int64_t i = 0; i < used; ++i) sizes[i] = samples / used + (i < samples % used ? 1 : 0);
  return sizes;
}

GradientSum::GradientSum(std::vector<Tensor> parameters, std::int64_t replicas, std::string group,
                         int rank, int ranks)
    : parameters_(std::move(parameters)),
      replicas_(replicas),
      group_(std::move(group)),
      rank_(rank),
      ranks_(ranks),
      options_(at::kFloat),
      pushed_(first_replica(rank, ranks, replicas)),
      next_(pushed_) {
  for (const Tensor& parameter : parameters_) {
    length_ += lengths_.emplace_back(parameter.numel());
    options_ = options_.device(parameter.device());
    if (parameter.scalar_type() == at::kDouble) options_ = options_.dtype(at::kDouble);
  }
}

void GradientSum::add(const std::vector<std::optional<Tensor>>& gradients, double weight) {
  TORCH_INTERNAL_ASSERT(gradients.size() == parameters_.size() &&
                        next_ < first_replica(rank_ + 1, ranks_, replicas_));
  const std::int64_t replica = next_++;
  const auto is_present = [](const auto& gradient) { return gradient.has_value(); };
  if (std::none_of(gradients.begin(), gradients.end(), is_present)) return;
  const auto hidden = hidden_from_watcher();
  const at::AutoDispatchBelowADInplaceOrView below;
  push_zeros_up_to(replica);
  const Tensor flat = at::zeros({length_}, options_);
  const std::vector<Tensor> parts = flat.split_with_sizes(lengths_);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::optional<Tensor>& gradient = gradients[i];
    if (!gradient.has_value()) continue;
    Tensor part = parts[i].view(gradient->sizes());
    at::mul_out(part, gradient->to(flat.scalar_type()), weight);
  }
  sums_.push({pushed_++, 1}, flat);
}

std::vector<Tensor> GradientSum::finish() {
  std::vector<Tensor> totals;
  {
    const auto hidden = hidden_from_watcher();
    const at::AutoDispatchBelowADInplaceOrView below;
    push_zeros_up_to(first_replica(rank_ + 1, ranks_, replicas_));
    totals = sum_over_ranks().split_with_sizes(lengths_);
    sums_ = PartialTree();
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const Tensor& parameter = parameters_[i];
      totals[i] = totals[i].view(parameter.sizes());
      if (parameter.is_contiguous() && parameter.dtype() == totals[i].dtype()) continue;
      totals[i] = at::empty_like(parameter).copy_(totals[i]);
    }
  }
  if (Watcher* watcher = Watcher::current()) watcher->data_arrives("samebits.Replicas", totals);
  return totals;
}

void GradientSum::push_zeros_up_to(std::int64_t replica) {
  for (const Node& node : nodes_covering(pushed_, replica)) {
    sums_.push(node, at::zeros({length_}, options_));
  }
  pushed_ = replica;
}

// As an all-reduce, but a rank may have several nodes.
Tensor GradientSum::sum_over_ranks() {
  const std::vector<Tensor> own = sums_.totals();
  Tensor flat = own.at(0);
  if (ranks_ == 1) {
    sums_.finish(flat);
    return flat;
  }
  const std::shared_ptr<Group> group = Group::named(group_, {"samebits.Replicas", flat.device()});
  TORCH_CHECK(group != nullptr, "samebits.Replicas: this process group cannot move data now");
  Reduction reduction{.joined = own.size() == 1 ? flat : Tensor(), .whole = flat};
  for (int rank = 0; rank < ranks_; ++rank) {
    reduction.nodes.push_back(nodes_covering(first_replica(rank, ranks_, replicas_),
                                             first_replica(rank + 1, ranks_, replicas_)));
  }
  for (const Tensor& total : own) reduction.terms.push_back(slices_of(total, ranks_));
  reduction.total = reduction.terms[0][rank_];
  Group::wait(group->start([&] { group->reduce(reduction); }, own, {flat}, false));
  return flat;
}

}  // namespace samebits::bridge

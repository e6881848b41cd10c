// A reduction has two rounds, and the second must not be issued by whichever thread sees the first
// end: a backend matches collectives by their order, which would then differ between ranks.
#include "torch/distributed/group.h"

#include <ATen/ops/full.h>
#include <torch/csrc/distributed/c10d/debug.h>

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "torch/distributed/ordered_group.h"
#include "torch/distributed/tagged_group.h"
#include "torch/distributed/two_stages.h"

namespace samebits::bridge {
namespace {

thread_local bool is_coalescing = false;

std::shared_ptr<Group> make_group(c10d::ProcessGroup& group, Group::Use use) {
  BackendPointer backend = group.getBackend(use.device.type());
  use.group_name = group.getGroupName();
  const std::string name = backend->getBackendName();
  // PyTorch's detailed debugging checks that the ranks' collectives agree, and must see ours.
  if (name == "gloo" && use.device.is_cpu() && c10d::debug_level() != c10d::DebugLevel::Detail) {
    // Left to themselves, Gloo's messages keep the timeout that the group was made with.
    if (use.timeout.count() < 0) use.timeout = backend->getBackendOptions()->timeout;
    return std::make_shared<TaggedGroup>(std::move(backend), std::move(use));
  }
  if (name == "fake" || is_coalescing) return nullptr;
  return std::make_shared<OrderedGroup>(std::move(backend), std::move(use));
}

}  // namespace

std::vector<Tensor> slices_of(const Tensor& flat, int ranks) {
  const std::int64_t length = slice_length(flat, ranks);
  std::vector<Tensor> slices(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    slices[rank] = flat.slice(0, rank * length, (rank + 1) * length);
  }
  return slices;
}

void BackendGroup::reduce(const Reduction& reduction) {
  const auto is_like_first = [&](const std::vector<Node>& nodes) {
    return nodes.size() == 1 && nodes[0].leaves == reduction.nodes[0][0].leaves;
  };
  const Teams all = std::ranges::all_of(reduction.nodes, is_like_first) ? teams() : Teams();
  all.empty() ? reduce_directly(reduction) : TwoStages(*this, all, reduction).run();
}

Teams BackendGroup::teams() const {
  if (size() < 3 || use_.group_name.empty()) return {};
  if (std::optional<Teams> known = remembered_teams(use_.group_name, size())) return *known;
  const Unobserved unobserved;
  const Tensor own = at::full({1}, machine_id(), at::TensorOptions(use_.device).dtype(at::kLong));
  Exchange ids(size());
  std::ranges::fill(ids.outgoing, own);
  std::ranges::fill(ids.expected, 1);
  const Tensor received = own.new_empty({size()});
  exchange(ids, received);
  const Tensor machines = received.cpu();
  Teams found = teams_of({machines.const_data_ptr<std::int64_t>(), ids.expected.size()});
  remember_teams(use_.group_name, size(), found);
  return found;
}

std::shared_ptr<Group> Group::of(const c10::IValue& process_group, Use use) {
  return make_group(*process_group.toCustomClass<c10d::ProcessGroup>(), std::move(use));
}

std::shared_ptr<Group> Group::named(const std::string& name, Use use) {
  return make_group(*c10d::resolve_process_group(name), std::move(use));
}

void Group::wait(const c10::IValue& work) { work.toCustomClass<c10d::Work>()->wait(); }

void set_coalescing(bool coalescing) { is_coalescing = coalescing; }

c10::intrusive_ptr<c10d::Store> store_of_group(const std::string& name) {
  return c10d::resolve_process_group(name)->getStore();
}

}  // namespace samebits::bridge

#include "torch/session/graph_order.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>

#include <deque>
#include <map>
#include <unordered_set>

namespace samebits::bridge {
namespace {

using torch::autograd::Node;
// A thread, and its sequence number when the item began.
using WorkItem = std::pair<std::uint64_t, std::uint64_t>;

constexpr std::uint64_t kFirstRenumbered = std::uint64_t{1} << 62;
constexpr std::uint64_t kOpenEnd = kFirstRenumbered;
constexpr std::size_t kRememberedItems = 1 << 18;

struct WorkItems {
  std::map<WorkItem, std::uint64_t> ends;
  std::deque<WorkItem> by_age;
};

WorkItems& work_items() {
  static auto* const instance = new WorkItems;
  return *instance;
}

WorkItem position_here() {
  return {at::RecordFunction::currentThreadId(), at::sequence_number::peek()};
}

// The last item of that thread to begin at or before the position, or the map's end.
auto item_reaching(const WorkItem& position) {
  auto& ends = work_items().ends;
  const auto after = ends.upper_bound(position);
  if (after == ends.begin() || std::prev(after)->first.first != position.first) return ends.end();
  return std::prev(after);
}

struct Survey {
  std::vector<std::pair<Node*, std::uint64_t>> numbers;
  std::size_t items = 0;
};

Survey survey_graph(const std::vector<at::Tensor>& roots) {
  std::vector<Node*> pending;
  for (auto root = roots.rbegin(); root != roots.rend(); ++root) {
    pending.push_back(root->grad_fn().get());
  }
  std::unordered_set<Node*> seen{nullptr};
  std::map<WorkItem, std::uint64_t> ranks;
  Survey survey;
  bool has_other_nodes = false;
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    const auto& edges = node->next_edges();
    for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
      pending.push_back(edge->function.get());
    }
    const std::uint64_t number = node->sequence_nr();
    if (number >= kFirstRenumbered) continue;  // as are the nodes that accumulate into leaves
    const auto item = item_reaching({node->thread_id(), number});
    if (item == work_items().ends.end() || number >= item->second) {
      has_other_nodes = true;
      continue;
    }
    const std::uint64_t rank = ranks.try_emplace(item->first, ranks.size()).first->second;
    survey.numbers.emplace_back(node,
                                kFirstRenumbered + (rank << 36) + number - item->first.second);
  }
  survey.items = ranks.size();
  return survey.items > 1 || has_other_nodes ? survey : Survey();
}

}  // namespace

void begin_work_item() {
  WorkItems& items = work_items();
  if (!items.ends.insert_or_assign(position_here(), kOpenEnd).second) return;
  items.by_age.push_back(position_here());
  if (items.by_age.size() <= kRememberedItems) return;
  items.ends.erase(items.by_age.front());
  items.by_age.pop_front();
}

void end_work_item() {
  const WorkItem end = position_here();
  const auto item = item_reaching(end);
  if (item == work_items().ends.end()) return;
  if (item->first == end) {
    work_items().ends.erase(item);
  } else {
    item->second = end.second;
  }
}

bool has_work_items() { return !work_items().ends.empty(); }

std::size_t count_work_items(const std::vector<at::Tensor>& roots) {
  return survey_graph(roots).items;
}

void order_work_items(const std::vector<at::Tensor>& roots) {
  for (const auto& [node, number] : survey_graph(roots).numbers) node->set_sequence_nr(number);
}

}  // namespace samebits::bridge

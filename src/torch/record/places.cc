#include "torch/record/places.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include "trace/encoding.h"

namespace samebits::bridge {
namespace {

thread_local const trace::Name* current_module = &trace::kNoName;
thread_local bool in_optimizer = false;
thread_local uint64_t placed_nodes = 0;

}  // namespace

const trace::Name* intern(std::string_view text) {
  static std::mutex mutex;
  static auto* const names = new std::unordered_map<std::string_view, const trace::Name*>;
  const std::lock_guard lock(mutex);
  if (const auto found = names->find(text); found != names->end()) return found->second;
  if (text.empty() || names->size() == trace::kMaxNames) return &trace::kNoName;
  const auto* name = new trace::Name(std::string(text));
  names->emplace(name->text, name);
  return name;
}

void set_current_module(std::string_view path, bool is_optimizer) {
  current_module = intern(path);
  in_optimizer = is_optimizer;
}

Place Places::here() {
  const auto node = torch::autograd::get_current_node();
  // With gradients on, a backward pass is running forward code again, as checkpointing does.
  const bool backward = node != nullptr && !at::GradMode::is_enabled();
  if (backward) {
    const uint64_t number = node->sequence_nr();
    const std::lock_guard lock(mutex_);
    const auto& [known, forward] = by_node_[number % kNodes];
    if (known == number + 1 && known != 0) {
      return {forward.module, forward.line, forward.stack, forward.side_thread, true};
    }
  }
  Place place{.module = current_module, .backward = backward, .optimizer = in_optimizer};
  if (finder_ != nullptr) finder_(place);
  // This op's node exists already. Those of the views before it are placed with it.
  const uint64_t end = at::sequence_number::peek();
  const std::lock_guard lock(mutex_);
  for (uint64_t number = std::max(placed_nodes, end - std::min(end, kNodes)); number < end;
       ++number) {
    by_node_[number % kNodes] = {number + 1, place};
  }
  placed_nodes = end;
  return place;
}

}  // namespace samebits::bridge

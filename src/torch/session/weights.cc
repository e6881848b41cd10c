#include "torch/session/weights.h"

#include <set>
#include <unordered_map>

#include "torch/session/fingerprint.h"
#include "trace/digest.h"

namespace samebits::bridge {
namespace {

c10::StorageImpl* memory_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

auto start_of(const at::Tensor& tensor) {
  return std::pair(memory_of(tensor), tensor.storage_offset());
}

bool is_readable(const at::Tensor& tensor) {
  return tensor.has_storage() && !tensor.is_meta() && !tensor.is_nested() &&
         !tensor.key_set().has(c10::DispatchKey::Python);
}

// Sharded and offloaded models free a weight's memory under it.
bool still_has_values(const at::Tensor& alias) {
  return alias.numel() == 0 || alias.storage().nbytes() > 0;
}

}  // namespace

void TrainedWeights::update(std::int64_t optimizer, const std::vector<at::Tensor>& weights) {
  std::vector<at::Tensor> readable;
  std::copy_if(weights.begin(), weights.end(), std::back_inserter(readable), is_readable);
  const std::lock_guard lock(mutex_);
  incomplete_ = incomplete_ || readable.size() < weights.size();
  const std::vector<Weight>& known = by_optimizer_[optimizer];
  const auto same = [](const Weight& weight, const at::Tensor& tensor) {
    return weight.alias.defined() && start_of(weight.alias) == start_of(tensor) &&
           weight.alias.sizes() == tensor.sizes() && weight.alias.strides() == tensor.strides();
  };
  if (!std::equal(known.begin(), known.end(), readable.begin(), readable.end(), same)) {
    replace(optimizer, readable);
  }
  if (by_optimizer_.size() > 1) release_abandoned();
}

void TrainedWeights::replace(std::int64_t optimizer, const std::vector<at::Tensor>& weights) {
  std::set<decltype(start_of(weights[0]))> starts;
  std::vector<Weight> own;
  for (const at::Tensor& tensor : weights) {
    starts.insert(start_of(tensor));
    own.push_back({tensor.variable_data()});
  }
  for (auto& [other, list] : by_optimizer_) {
    std::erase_if(list, [&](const Weight& weight) {
      return weight.alias.defined() && starts.contains(start_of(weight.alias));
    });
  }
  std::erase_if(by_optimizer_, [](const auto& entry) { return entry.second.empty(); });
  by_optimizer_[optimizer] = std::move(own);
}

void TrainedWeights::release_abandoned() {
  std::unordered_map<c10::StorageImpl*, std::size_t> aliases;
  for (const auto& [optimizer, list] : by_optimizer_) {
    for (const Weight& weight : list) {
      if (weight.alias.defined()) ++aliases[memory_of(weight.alias)];
    }
  }
  for (auto& [optimizer, list] : by_optimizer_) {
    for (Weight& weight : list) {
      if (!weight.alias.defined() || !still_has_values(weight.alias)) continue;
      c10::StorageImpl* memory = memory_of(weight.alias);
      // Once Python has seen a storage, its wrapper holds a reference for as long as we do.
      const std::size_t wrappers = memory->pyobj_slot()->load_pyobj() == nullptr ? 0 : 1;
      if (weight.alias.storage().use_count() > aliases[memory] + wrappers) continue;
      --aliases[memory];
      weight = {{}, digest_of(weight.alias)};
    }
  }
}

std::string TrainedWeights::fingerprint() {
  const std::lock_guard lock(mutex_);
  if (by_optimizer_.empty()) return "";
  uint64_t digest = 0;
  bool incomplete = incomplete_;
  for (const auto& [optimizer, list] : by_optimizer_) {
    for (const Weight& weight : list) {
      if (weight.alias.defined() && !still_has_values(weight.alias)) {
        incomplete = true;
        continue;
      }
      digest =
          trace::combine(digest, weight.alias.defined() ? digest_of(weight.alias) : weight.digest);
    }
  }
  return trace::to_hex(digest) + (incomplete ? " (some could not be read)" : "");
}

}  // namespace samebits::bridge

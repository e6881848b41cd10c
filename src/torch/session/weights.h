// The weights that optimizers have trained, for the line at exit. By then the model is often gone,
// so this shares each weight's memory until nobody else does, and then keeps only its digest.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <mutex>

#include "samebits/samebits.h"

namespace samebits::bridge {

class SAMEBITS_API TrainedWeights {
 public:
  // Call after each step. Optimizers count in the order of their numbers, and a weight that
  // several have trained counts once, with the latest.
  void update(std::int64_t optimizer, const std::vector<at::Tensor>& weights);

  // As `fingerprint` of them all, with a remark if some had no readable values. Empty for none.
  std::string fingerprint();

 private:
  struct Weight {
    at::Tensor alias;  // undefined once only the digest is left
    std::uint64_t digest = 0;
  };

  void replace(std::int64_t optimizer, const std::vector<at::Tensor>& weights);
  void release_abandoned();

  std::mutex mutex_;
  std::map<std::int64_t, std::vector<Weight>> by_optimizer_;
  bool incomplete_ = false;
};

}  // namespace samebits::bridge

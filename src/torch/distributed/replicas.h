// Logical replicas: how ranks share them, how they share a batch, and the sum of their gradients.
#pragma once

#include "samebits/samebits.h"
#include "torch/distributed/tree.h"

namespace samebits::bridge {

// A rank has the replicas from this one up to the next rank's first.
inline std::int64_t first_replica(std::int64_t rank, std::int64_t ranks, std::int64_t replicas) {
  return rank * replicas / ranks;
}

// How many samples each replica takes of a batch, which may be shorter than `full_batch`.
SAMEBITS_API std::vector<std::int64_t> share_sizes(std::int64_t samples, std::int64_t full_batch,
                                                   std::int64_t replicas);

// One step's gradients. It keeps a flat copy for each node of the tree that lacks a sibling so far.
class SAMEBITS_API GradientSum {
 public:
  // The parameters are real, dense and on one device. `group` is the name of a process group, or
  // empty for a process that is alone.
  GradientSum(std::vector<Tensor> parameters, std::int64_t replicas, std::string group, int rank,
              int ranks);

  // Adds `weight` times the gradients of this rank's next replica. An absent one counts as zero.
  void add(const std::vector<std::optional<Tensor>>& gradients, double weight);

  // Returns each parameter's total, laid out like it. Replicas that were not added count as zero.
  // Every rank must call it.
  std::vector<Tensor> finish();

 private:
  void push_zeros_up_to(std::int64_t replica);
  Tensor sum_over_ranks();

  std::vector<Tensor> parameters_;
  std::int64_t replicas_;
  std::string group_;
  int rank_;
  int ranks_;
  std::vector<std::int64_t> lengths_;
  std::int64_t length_ = 0;
  at::TensorOptions options_;
  std::int64_t pushed_;  // the first replica that `sums_` lacks
  std::int64_t next_;
  PartialTree sums_;
};

}  // namespace samebits::bridge

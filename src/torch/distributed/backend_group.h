// What the two ways of moving data share. Only group.cc includes these, to compile c10d once.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "torch/distributed/group.h"
#include "torch/distributed/teams.h"
#include "torch/distributed/work.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;
using WorkPointer = c10::intrusive_ptr<c10d::Work>;

inline std::int64_t slice_length(const Tensor& flat, int ranks) {
  return (flat.numel() + ranks - 1) / ranks;
}

inline void run_below_autograd(const std::function<void()>& body) {
  const at::AutoDispatchBelowADInplaceOrView below;
  body();
}

// What is read of it is first overwritten, so the guard need not zero it.
inline Tensor unwritten(const Tensor& like, at::IntArrayRef sizes) {
  const Unobserved unobserved;
  return like.new_empty(sizes);
}

// For each rank, this one included: the flat tensor that goes to it, if any, and the number of
// elements that come from it.
struct Exchange {
  explicit Exchange(std::int64_t ranks) : outgoing(ranks), expected(ranks) {}

  std::vector<Tensor> outgoing;
  std::vector<std::int64_t> expected;
};

class BackendGroup : public Group {
 public:
  BackendGroup(BackendPointer backend, Use use)
      : backend_(std::move(backend)), use_(std::move(use)) {}

  int rank() const final { return backend_->getRank(); }
  int size() const final { return backend_->getSize(); }

  void reduce(const Reduction& reduction) final;

  // `incoming` gets what is expected, in the order of the ranks. Every rank must call this.
  virtual void exchange(const Exchange& parts, const Tensor& incoming) const = 0;

  // Puts each rank's `total` in its slice of the root's `whole`.
  void gather(const Tensor& total, const Tensor& whole, int root) const {
    Exchange totals(size());
    totals.outgoing[root] = total;
    const std::vector<Tensor> slices = slices_of(whole, size());
    for (int peer = 0; root == rank() && peer < size(); ++peer) {
      totals.expected[peer] = slices[peer].numel();
    }
    exchange(totals, root == rank() ? whole : whole.new_empty({0}));
  }

 protected:
  // Every rank sends its terms straight to each slice's owner.
  virtual void reduce_directly(const Reduction& reduction) = 0;

  // A row for each node.
  static Tensor inbox(const Reduction& reduction, std::int64_t columns) {
    std::int64_t rows = 0;
    for (const std::vector<Node>& nodes : reduction.nodes) rows += std::ssize(nodes);
    return unwritten(reduction.total, {rows, columns});
  }

  // `peer` is the rank that `step` waits for, if there is just one.
  void explain_failure(int peer, c10::function_ref<void()> step) const {
    try {
      step();
    } catch (const std::exception& error) {
      const std::string whom = peer == kEveryRank ? "another rank" : c10::str("rank ", peer);
      const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
      C10_THROW_ERROR(
          DistBackendError,
          c10::str(
              "samebits: ", use_.op, " on rank ", rank(), " of ", size(), " lost ", whom,
              ", which died, failed or did not get here within the timeout. The backend said: ",
              torch_error != nullptr ? torch_error->what_without_backtrace() : error.what()));
    }
  }

  BackendPointer backend_;
  Use use_;

 private:
  Teams teams() const;
};

}  // namespace samebits::bridge

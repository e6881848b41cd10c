// What the two ways of moving data share. Only group.cc includes these, to compile c10d once.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "torch/distributed/group.h"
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

class BackendGroup : public Group {
 public:
  BackendGroup(BackendPointer backend, Use use)
      : backend_(std::move(backend)), use_(std::move(use)) {}

  int rank() const final { return backend_->getRank(); }
  int size() const final { return backend_->getSize(); }

 protected:
  // A row for each node. What is read is first overwritten, so the guard need not zero it.
  static Tensor inbox(const Reduction& reduction, std::int64_t columns) {
    std::int64_t rows = 0;
    for (const std::vector<Node>& nodes : reduction.nodes) rows += std::ssize(nodes);
    const Unobserved unobserved;
    return reduction.total.new_empty({rows, columns});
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
};

}  // namespace samebits::bridge

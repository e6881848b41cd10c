// A process group, used only to move data. This hides c10d's headers, which are slow to compile.
#pragma once

#include <ATen/core/ivalue.h>

#include <chrono>
#include <memory>

#include "samebits/samebits.h"
#include "torch/call.h"

namespace c10d {
class Store;
}

namespace samebits::bridge {

// What one rank sends in the first half of a reduction.
struct Pieces {
  std::vector<Tensor> for_rank;  // contiguous, each with all of this rank's rows
  Tensor joined;                 // the same in one flat tensor, if they lie so already
};

// The part of a flat tensor that a rank reduces. The last ones may be short or empty.
inline Tensor slice_for(const Tensor& flat, int rank, int ranks) {
  const std::int64_t length = (flat.numel() + ranks - 1) / ranks;
  return flat.slice(0, rank * length, (rank + 1) * length);
}

class Group {
 public:
  static constexpr int kEveryRank = -1;

  // What a call on the group has in common with any other.
  struct Use {
    std::string op;  // for messages
    at::Device device;
    std::chrono::milliseconds timeout{-1};  // negative for the group's own
  };

  // Null if the group cannot move data at once: it is a fake, or is coalescing.
  static std::shared_ptr<Group> of(const c10::IValue& process_group, Use use);
  static std::shared_ptr<Group> named(const std::string& name, Use use);

  virtual ~Group() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Runs `body`, in the order of these calls, and returns a c10d::Work for `results`. The body
  // runs below autograd and touches no older tensor but those given.
  virtual c10::IValue start(std::function<void()> body, const std::vector<Tensor>& inputs,
                            std::vector<Tensor> results, bool asynchronous) = 0;
  // Makes a Work of the backend's own end after all that `start` has begun.
  virtual c10::IValue after_pending(c10::IValue work) = 0;
  static void wait(const c10::IValue& work);

  // The next two are for a body. This one returns the rows that each rank sent here, in rank order.
  // `rows` says how many each has.
  virtual Tensor trade(const Pieces& pieces, const std::vector<std::int64_t>& rows) = 0;
  // Sends this rank's `total` to its slice of `flat` on the root, where it is that very slice.
  virtual void spread(const Tensor& total, const Tensor& flat, int root) = 0;
};

// While this thread is between a backend's startCoalescing and endCoalescing, no data moves.
SAMEBITS_API void set_coalescing(bool coalescing);

c10::intrusive_ptr<c10d::Store> store_of_group(const std::string& name);

}  // namespace samebits::bridge

// A process group, used only to move data. This hides c10d's headers, which are slow to compile.
#pragma once

#include <ATen/core/ivalue.h>

#include <chrono>
#include <memory>

#include "samebits/samebits.h"
#include "torch/distributed/tree.h"

namespace c10d {
class Store;
}

namespace samebits::bridge {

inline constexpr int kEveryRank = -1;

// The parts of a flat tensor, one for each rank to reduce. The last ones may be short or empty.
std::vector<Tensor> slices_of(const Tensor& flat, int ranks);

// In its first round each rank receives its slice of every node's terms, and combines those. In the
// second, if there is one, it sends the total on. The tensors are flat.
struct Reduction {
  Combine how = Combine::sum;
  std::vector<std::vector<Node>> nodes;  // of each rank
  std::vector<std::vector<Tensor>>
      terms;      // of this rank's nodes, in slices; several may be overwritten
  Tensor joined;  // the only node's, if its slices lie side by side
  Tensor total;   // it may be this rank's own slice of the terms
  // For the second round. On a rank that receives, `total` is its slice of this.
  Tensor whole;
  int root = kEveryRank;
};

class Group {
 public:
  // What a call on the group has in common with any other.
  struct Use {
    std::string op;  // for messages
    at::Device device;
    std::chrono::milliseconds timeout{-1};  // negative for the group's own
    std::string group_name;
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

  // For a body to call.
  virtual void reduce(const Reduction& reduction) = 0;
};

// While this thread is between a backend's startCoalescing and endCoalescing, no data moves.
SAMEBITS_API void set_coalescing(bool coalescing);

c10::intrusive_ptr<c10d::Store> store_of_group(const std::string& name);

}  // namespace samebits::bridge

// A reduction has two rounds, and the second must not be issued by whichever thread sees the first
// end: a backend matches collectives by their order, which would then differ between ranks.
#include "torch/collectives/group.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/distributed/c10d/debug.h>

#include <numeric>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "torch/collectives/background.h"
#include "torch/collectives/work.h"
#include "torch/thread_mode.h"

namespace samebits::bridge {
namespace {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;
using WorkPointer = c10::intrusive_ptr<c10d::Work>;

thread_local bool is_coalescing = false;

void run_below_autograd(const std::function<void()>& body) {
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
  // Room for what `trade` receives. It is all overwritten, so the guard need not zero it.
  Tensor inbox(const Pieces& pieces, const std::vector<std::int64_t>& rows) const {
    const Tensor& own = pieces.for_rank[rank()];
    const Unobserved unobserved;
    return own.new_empty({std::reduce(rows.begin(), rows.end()), own.numel() / rows[rank()]});
  }

  // Turns the backend's error into one that says what it means.
  void expect(const std::string& whom, c10::function_ref<void()> step) const {
    try {
      step();
    } catch (const std::exception& error) {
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

// Gloo's sends and receives match by tag, apart from its collectives, so a thread of ours can run
// both rounds whenever it gets to them.
class TaggedGroup final : public BackendGroup {
 public:
  using BackendGroup::BackendGroup;

  c10::IValue start(std::function<void()> body, const std::vector<Tensor>& /*inputs*/,
                    std::vector<Tensor> results, bool /*asynchronous*/) override {
    const auto work = c10::make_intrusive<ReductionWork>(rank(), std::move(results), use_.device);
    const auto error = std::make_shared<std::exception_ptr>();
    const auto transfer = [body = std::move(body), error] {
      try {
        run_below_autograd(body);
      } catch (...) {
        *error = std::current_exception();
      }
    };
    const auto announce = [work, error] { *error ? work->fail(*error) : work->succeed(); };
    run_in_background({backend_.get(), transfer, announce});
    return WorkPointer(work);
  }

  c10::IValue after_pending(c10::IValue work) override {
    return start([work = std::move(work), alive = backend_] { wait(work); }, {}, {}, true);
  }

  Tensor trade(const Pieces& pieces, const std::vector<std::int64_t>& rows) override {
    Tensor received = inbox(pieces, rows);
    const std::vector<Tensor> from_rank = received.split_with_sizes(rows);
    const Messages messages = post(pieces.for_rank, from_rank);
    from_rank[rank()].view(-1).copy_(pieces.for_rank[rank()].view(-1));
    complete(messages);
    return received;
  }

  void spread(const Tensor& total, const Tensor& flat, int root) override {
    std::vector<Tensor> outgoing(size());
    std::vector<Tensor> incoming(size());
    for (int peer = 0; peer < size(); ++peer) {
      if (root == kEveryRank || root == peer) outgoing[peer] = total;
      if (root == kEveryRank || root == rank()) incoming[peer] = slice_for(flat, peer, size());
    }
    complete(post(outgoing, incoming));
  }

 private:
  using Messages = std::vector<std::pair<int, WorkPointer>>;  // each with its peer

  static constexpr int kTag = 0x5a3eb175;  // far from any that a script would choose

  static std::string name_of(int peer) { return "rank " + std::to_string(peer); }

  // Each rank starts with another peer, so that no link is wanted by all at once.
  Messages post(const std::vector<Tensor>& outgoing, const std::vector<Tensor>& incoming) const {
    Messages messages;
    for (const bool sends : {false, true}) {
      for (int distance = 1; distance < size(); ++distance) {
        const int peer = (rank() + (sends ? distance : size() - distance)) % size();
        std::vector<Tensor> one{(sends ? outgoing : incoming)[peer]};
        if (!one[0].defined() || one[0].numel() == 0) continue;
        expect(name_of(peer), [&] {
          messages.emplace_back(
              peer, sends ? backend_->send(one, peer, kTag) : backend_->recv(one, peer, kTag));
        });
      }
    }
    return messages;
  }

  void complete(const Messages& messages) const {
    for (const auto& message : messages) {
      expect(name_of(message.first),
             [&] { TORCH_CHECK(message.second->wait(use_.timeout), "aborted"); });
    }
  }
};

// Issues both rounds as collectives, from the caller's thread. Waiting for NCCL holds up only a
// stream, so on one of our own the caller goes on all the same.
class OrderedGroup final : public BackendGroup {
 public:
  using BackendGroup::BackendGroup;

  c10::IValue start(std::function<void()> body, const std::vector<Tensor>& inputs,
                    std::vector<Tensor> results, bool asynchronous) override {
    const auto work = c10::make_intrusive<ReductionWork>(rank(), results, use_.device);
    std::optional<c10::Stream> stream;
    if (!use_.device.is_cpu()) {
      results.insert(results.end(), inputs.begin(), inputs.end());
      stream = stream_for(results, asynchronous);
    }
    const c10::OptionalStreamGuard on_stream(stream);
    run_below_autograd(body);
    work->succeed(stream);
    return WorkPointer(work);
  }

  c10::IValue after_pending(c10::IValue work) override { return work; }

  Tensor trade(const Pieces& pieces, const std::vector<std::int64_t>& rows) override {
    Tensor received = inbox(pieces, rows);
    std::vector<Tensor> flat_pieces;
    std::vector<std::int64_t> sent;
    std::vector<std::int64_t> expected;
    for (int peer = 0; peer < size(); ++peer) {
      if (!pieces.joined.defined()) flat_pieces.push_back(pieces.for_rank[peer].view(-1));
      sent.push_back(pieces.for_rank[peer].numel());
      expected.push_back(rows[peer] * received.size(1));
    }
    all_to_all(received.view(-1), pieces.joined.defined() ? pieces.joined : at::cat(flat_pieces),
               expected, sent);
    return received;
  }

  void spread(const Tensor& total, const Tensor& flat, int root) override {
    if (root != kEveryRank) return gather(total, flat, root);
    // An all-gather takes equal parts.
    const std::int64_t length = slice_for(flat, 0, size()).numel();
    Tensor part = at::constant_pad_nd(total, {0, length - total.numel()});
    Tensor whole = length * size() == flat.numel() ? flat : flat.new_empty({length * size()});
    c10d::AllgatherOptions options;
    options.timeout = use_.timeout;
    complete(backend_->_allgather_base(whole, part, options));
    if (!whole.is_same(flat)) flat.copy_(whole.narrow(0, 0, flat.numel()));
  }

 private:
  // The caller's stream, or ours, made to follow it and to keep the tensors' memory.
  c10::Stream stream_for(const std::vector<Tensor>& tensors, bool asynchronous) const {
    const c10::impl::VirtualGuardImpl streams(use_.device.type());
    const c10::Stream callers = streams.getStream(use_.device);
    if (!asynchronous) return callers;
    const c10::Stream ours = own_stream(streams);
    c10::Event ready(use_.device.type());
    ready.record(callers);
    ready.block(ours);
    for (const Tensor& tensor : tensors) {
      streams.recordDataPtrOnStream(tensor.storage().data_ptr(), ours);
    }
    return ours;
  }

  // Always the same one, since the allocator keeps each stream's memory apart.
  c10::Stream own_stream(const c10::impl::VirtualGuardImpl& streams) const {
    static std::mutex mutex;
    static auto* const known = new std::map<std::pair<const void*, int>, c10::Stream>;
    const std::lock_guard lock(mutex);
    const std::pair<const void*, int> key(backend_.get(), use_.device.index());
    if (!known->contains(key))
      known->emplace(key, streams.getStreamFromGlobalPool(use_.device, true));
    return known->at(key);
  }

  void gather(const Tensor& total, const Tensor& flat, int root) const {
    std::vector<std::int64_t> sent(size());
    std::vector<std::int64_t> expected(size());
    sent[root] = total.numel();
    for (int peer = 0; peer < size() && root == rank(); ++peer) {
      expected[peer] = slice_for(flat, peer, size()).numel();
    }
    all_to_all(root == rank() ? flat : flat.new_empty({0}), total.clone(), expected, sent);
  }

  void all_to_all(Tensor incoming, Tensor outgoing, std::vector<std::int64_t>& expected,
                  std::vector<std::int64_t>& sent) const {
    c10d::AllToAllOptions options;
    options.timeout = use_.timeout;
    complete(backend_->alltoall_base(incoming, outgoing, expected, sent, options));
  }

  void complete(const WorkPointer& work) const {
    expect("another rank", [&] { TORCH_CHECK(!work || work->wait(), "aborted"); });
  }
};

std::shared_ptr<Group> make_group(c10d::ProcessGroup& group, Group::Use use) {
  BackendPointer backend = group.getBackend(use.device.type());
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

// Issues both rounds as collectives, from the caller's thread. Waiting for NCCL holds up only a
// stream, so on one of our own the caller goes on all the same.
#pragma once

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <map>

#include "torch/distributed/backend_group.h"

namespace samebits::bridge {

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

  void exchange(const Exchange& parts, const Tensor& incoming) const override {
    std::vector<Tensor> outgoing{incoming.new_empty({0})};
    std::vector<std::int64_t> sent;
    for (const Tensor& part : parts.outgoing) {
      if (part.defined()) outgoing.push_back(part);
      sent.push_back(part.defined() ? part.numel() : 0);
    }
    all_to_all(incoming, at::cat(outgoing), parts.expected, sent);
  }

 private:
  void reduce_directly(const Reduction& reduction) override {
    combine(reduction, trade(reduction));
    if (!reduction.whole.defined()) return;
    if (reduction.root == kEveryRank) return all_gather(reduction.total, reduction.whole);
    gather(reduction.total, reduction.whole, reduction.root);
  }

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

  // An op for each rank would be too many launches, where there are hundreds.
  static void combine(const Reduction& reduction, const Tensor& rows) {
    const Node& last = reduction.nodes.back().back();
    if (rows.size(0) == last.first + last.leaves)
      return combine_rows(rows, reduction.how, reduction.total);
    PartialTree tree(reduction.how);
    std::int64_t row = 0;
    for (const std::vector<Node>& nodes : reduction.nodes) {
      for (const Node& node : nodes) tree.push(node, rows[row++]);
    }
    tree.finish(reduction.total);
  }

  Tensor trade(const Reduction& reduction) const {
    Tensor received = inbox(reduction, reduction.total.numel());
    std::vector<Tensor> outgoing;
    std::vector<std::int64_t> sent;
    std::vector<std::int64_t> expected;
    for (int peer = 0; peer < size(); ++peer) {
      for (const std::vector<Tensor>& slices : reduction.terms) outgoing.push_back(slices[peer]);
      sent.push_back(std::ssize(reduction.terms) * outgoing.back().numel());
      expected.push_back(std::ssize(reduction.nodes[peer]) * received.size(1));
    }
    all_to_all(received.view(-1), reduction.joined.defined() ? reduction.joined : at::cat(outgoing),
               expected, sent);
    return received;
  }

  // The backend's takes equal parts.
  void all_gather(const Tensor& total, const Tensor& whole) const {
    const std::int64_t length = slice_length(whole, size());
    Tensor part = at::constant_pad_nd(total, {0, length - total.numel()});
    Tensor padded = length * size() == whole.numel() ? whole : whole.new_empty({length * size()});
    c10d::AllgatherOptions options;
    options.timeout = use_.timeout;
    complete(backend_->_allgather_base(padded, part, options));
    if (!padded.is_same(whole)) whole.copy_(padded.narrow(0, 0, whole.numel()));
  }

  void all_to_all(Tensor incoming, Tensor outgoing, std::vector<std::int64_t> expected,
                  std::vector<std::int64_t> sent) const {
    c10d::AllToAllOptions options;
    options.timeout = use_.timeout;
    complete(backend_->alltoall_base(incoming, outgoing, expected, sent, options));
  }

  void complete(const WorkPointer& work) const {
    explain_failure(kEveryRank, [&] { TORCH_CHECK(!work || work->wait(), "aborted"); });
  }
};

}  // namespace samebits::bridge

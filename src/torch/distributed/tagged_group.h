// Gloo's sends and receives match by tag, apart from its collectives, so a thread of ours can run
// both rounds whenever it gets to them.
#pragma once

#include "torch/distributed/backend_group.h"
#include "torch/distributed/background.h"

namespace samebits::bridge {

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

  void exchange(const Exchange& parts, const Tensor& incoming) const override {
    const std::vector<Tensor> places = incoming.split_with_sizes(parts.expected);
    Messages messages;
    for (const int peer : peers()) {
      if (places[peer].numel() > 0) messages.push_back(receive(places[peer], peer, kTerms));
      const Tensor& part = parts.outgoing[peer];
      if (part.defined() && part.numel() > 0) messages.push_back(send(part, peer, kTerms));
    }
    if (parts.outgoing[rank()].defined()) places[rank()].copy_(parts.outgoing[rank()]);
    complete(messages);
  }

 private:
  // A slice travels in segments, so that one is combined in the cache while the next arrives.
  void reduce_directly(const Reduction& reduction) override {
    const std::int64_t step = kSegmentBytes / reduction.total.element_size();
    const std::vector<Tensor> totals = segments_of(reduction.total, step);
    const std::int64_t columns = std::min(step, reduction.total.numel());
    const Tensor inboxes[] = {inbox(reduction, columns),
                              inbox(reduction, totals.size() > 1 ? columns : 0)};
    const auto rows_of = [&](std::size_t segment) {
      return inboxes[segment % 2].narrow(1, 0, totals[segment].numel());
    };
    Messages next = totals.empty() ? Messages() : expect_terms(reduction, rows_of(0));
    Messages rest = send_terms_and_expect_totals(reduction, step);
    for (std::size_t segment = 0; segment < totals.size(); ++segment) {
      const Messages arriving = std::move(next);
      next =
          segment + 1 < totals.size() ? expect_terms(reduction, rows_of(segment + 1)) : Messages();
      complete(arriving);
      combine(reduction, rows_of(segment), step * static_cast<std::int64_t>(segment),
              totals[segment]);
      for (const int peer : peers()) {
        if (receives_totals(reduction, peer)) rest.push_back(send(totals[segment], peer, kTotals));
      }
    }
    complete(rest);
  }

  struct Message {
    int peer;
    WorkPointer work;
  };
  using Messages = std::vector<Message>;

  static constexpr std::int64_t kSegmentBytes = 1 << 20;
  // The tags are far from any that a script would choose.
  static constexpr int kTerms = 0x5a3eb174;
  static constexpr int kTotals = kTerms + 1;

  static std::vector<Tensor> segments_of(const Tensor& flat, std::int64_t step) {
    return flat.numel() == 0 ? std::vector<Tensor>() : flat.split(step);
  }

  // This rank's own terms are read where they lie, from the column `first`.
  void combine(const Reduction& reduction, const Tensor& rows, std::int64_t first,
               const Tensor& total) const {
    PartialTree tree(reduction.how);
    std::int64_t row = 0;
    for (int peer = 0; peer < size(); ++peer) {
      const std::vector<Node>& nodes = reduction.nodes[peer];
      for (std::size_t i = 0; i < nodes.size(); ++i, ++row) {
        if (peer != rank()) {
          tree.push(nodes[i], rows[row]);
        } else {
          tree.push(nodes[i], reduction.terms[i][peer].narrow(0, first, total.numel()),
                    nodes.size() == 1);
        }
      }
    }
    tree.finish(total);
  }

  static bool receives_totals(const Reduction& reduction, int rank) {
    return reduction.whole.defined() && (reduction.root == kEveryRank || reduction.root == rank);
  }

  // Each rank starts with another, so that no link is wanted by all at once.
  std::vector<int> peers() const {
    std::vector<int> others;
    for (int distance = 1; distance < size(); ++distance) {
      others.push_back((rank() + distance) % size());
    }
    return others;
  }

  Messages expect_terms(const Reduction& reduction, const Tensor& rows) const {
    Messages messages;
    std::int64_t row = 0;
    for (int peer = 0; peer < size(); ++peer) {
      for (const std::int64_t end = row + std::ssize(reduction.nodes[peer]); row < end; ++row) {
        if (peer != rank()) messages.push_back(receive(rows[row], peer, kTerms));
      }
    }
    return messages;
  }

  // A total may overwrite the terms that were sent for it: it comes only after they have arrived.
  Messages send_terms_and_expect_totals(const Reduction& reduction, std::int64_t step) const {
    Messages messages;
    for (const int peer : peers()) {
      for (std::int64_t at = 0; at < reduction.terms[0][peer].numel(); at += step) {
        for (const std::vector<Tensor>& slices : reduction.terms) {
          messages.push_back(send(slices[peer].slice(0, at, at + step), peer, kTerms));
        }
      }
    }
    if (!receives_totals(reduction, rank())) return messages;
    const std::vector<Tensor> slices = slices_of(reduction.whole, size());
    for (const int peer : peers()) {
      for (const Tensor& segment : segments_of(slices[peer], step)) {
        messages.push_back(receive(segment, peer, kTotals));
      }
    }
    return messages;
  }

  Message send(const Tensor& tensor, int peer, int tag) const {
    return post(&c10d::Backend::send, {tensor}, peer, tag);
  }

  Message receive(const Tensor& tensor, int peer, int tag) const {
    return post(&c10d::Backend::recv, {tensor}, peer, tag);
  }

  Message post(decltype(&c10d::Backend::send) how, std::vector<Tensor> one, int peer,
               int tag) const {
    Message message{peer, {}};
    explain_failure(peer, [&] { message.work = (*backend_.*how)(one, peer, tag); });
    return message;
  }

  void complete(const Messages& messages) const {
    for (const Message& message : messages) {
      explain_failure(message.peer,
                      [&] { TORCH_CHECK(message.work->wait(use_.timeout), "aborted"); });
    }
  }
};

}  // namespace samebits::bridge

// The handle that the caller of a reduction gets.
#pragma once

#include <c10/core/Event.h>

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace samebits::bridge {

class ReductionWork final : public c10d::Work {
 public:
  ReductionWork(int rank, std::vector<at::Tensor> results, at::Device device)
      : Work(rank),
        results_(std::move(results)),
        future_(c10::make_intrusive<c10::ivalue::Future>(
            c10::ListType::ofTensors(),
            device.is_cpu() ? std::vector<at::Device>() : std::vector{device})) {}

  // On an accelerator this means that the work is queued on `stream`, which is the current one.
  void succeed(std::optional<c10::Stream> stream = {}) {
    if (stream.has_value()) queued_.emplace(stream->device_type()).record(*stream);
    future_->markCompleted(results_);
    finish();
  }

  void fail(const std::exception_ptr& error) {
    future_->setError(error);
    finish(error);
  }

  bool isCompleted() override {
    return Work::isCompleted() && (!queued_.has_value() || queued_->query());
  }

  // `wait` ends with this. The future makes the caller's stream wait for ours.
  void synchronize() override {
    if (queued_.has_value()) future_->wait();
    Work::synchronize();
  }

  void blockCurrentStream() override {
    if (!queued_.has_value()) return Work::blockCurrentStream();
    synchronize();
  }

  std::vector<at::Tensor> result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

 private:
  std::vector<at::Tensor> results_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  std::optional<c10::Event> queued_;
};

}  // namespace samebits::bridge

// A CPU backend on plain threads.
#pragma once

#include <thread>

#include "cpu/device.h"

namespace samebits::test {

class TestDevice final : private cpu::ThreadPool {
 public:
  // With `flush_to_zero`, its threads start in that mode, as if another library had set it.
  explicit TestDevice(std::string_view isa, int threads = 1, bool flush_to_zero = false)
      : threads_(threads),
        flush_to_zero_(flush_to_zero),
        device_(cpu::make_device(cpu::find_isa(isa), *this)) {}

  const Device& operator*() const { return *device_; }
  const Device* operator->() const { return device_.get(); }

 private:
  int threads() const override { return in_task_ ? 1 : threads_; }

  void run(int count, const std::function<void(int)>& task) const override {
    std::vector<std::jthread> team;
    team.reserve(count);
    for (int i = 0; i < count; ++i) {
      team.emplace_back([&, i] {
        in_task_ = true;
        if (flush_to_zero_) cpu::set_float_mode(cpu::float_mode() | cpu::kFlushToZeroBits);
        task(i);
      });
    }
  }

  static inline thread_local bool in_task_ = false;
  int threads_;
  bool flush_to_zero_;
  std::unique_ptr<Device> device_;
};

}  // namespace samebits::test

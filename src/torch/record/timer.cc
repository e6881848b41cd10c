#include "torch/record/timer.h"

#include <chrono>
#include <cmath>

#include "torch/gpu/runtime.h"

namespace samebits::bridge {
namespace {

// Older versions of PyTorch have another name for the flag.
template <class Flag = c10::EventFlag>
c10::Event timed_event() {
  if constexpr (requires { Flag::TIMING; }) {
    return c10::Event(c10::kCUDA, Flag::TIMING);
  } else {
    return c10::Event(c10::kCUDA, Flag::BACKEND_DEFAULT);
  }
}

}  // namespace

void OpTimer::time(Key key, std::optional<c10::Device> gpu, c10::function_ref<void()> run) {
  if (!gpu.has_value()) {
    const auto start = std::chrono::steady_clock::now();
    run();
    const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start;
    const std::lock_guard lock(mutex_);
    return add(key, spent.count());
  }
  // Each event holds some of the driver's memory.
  constexpr std::size_t kMostSpans = 8192;
  Span span{key, timed_event(), timed_event()};
  const c10::Stream stream = current_stream(*gpu);
  span.start.record(stream);
  run();
  span.end.record(stream);
  const std::lock_guard lock(mutex_);
  spans_.push_back(std::move(span));
  if (spans_.size() == kMostSpans) add_spans();
}

OpTimer::Times OpTimer::take() {
  const std::lock_guard lock(mutex_);
  add_spans();
  return std::exchange(times_, {});
}

void OpTimer::add(Key key, std::int64_t nanoseconds) {
  trace::Timing& timing = times_[key];
  timing = {key.first, key.second, timing.calls + 1, timing.nanoseconds + nanoseconds};
}

void OpTimer::add_spans() {
  for (const Span& span : std::exchange(spans_, {})) {
    span.end.synchronize();
    add(span.key, std::llround(1e6 * span.start.elapsedTime(span.end)));
  }
}

}  // namespace samebits::bridge

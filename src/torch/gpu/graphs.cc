#include "torch/gpu/graphs.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include "torch/gpu/generators.h"
#include "torch/gpu/philox_state.h"
#include "torch/gpu/runtime.h"
#include "torch/session/random_stream.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

constexpr std::int64_t kMostDraws = 1 << 15;
constexpr std::uint64_t kOffsetPerCapturedDraw = 4;

thread_local GraphDraws* captured_graph = nullptr;

// No two captures have an offset in common, nor one that an eager draw is likely to reach.
std::uint64_t new_first_offset() {
  static std::atomic<std::uint64_t> next = std::uint64_t{1} << 62;
  return next += kOffsetPerCapturedDraw * (kMostDraws + 1);
}

}  // namespace

GraphDraws::GraphDraws(c10::Device gpu) : gpu_(gpu), first_offset_(new_first_offset()) {
  const Unobserved unobserved;
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  open_gpu(gpu);  // its self-test cannot be captured
  words_ = at::empty({kMostDraws}, at::TensorOptions(gpu).dtype(at::kLong));
  generator_ = at::make_generator<PhiloxState>(gpu, callers_gpu_generator(gpu).current_seed(),
                                               first_offset_);
  if (!is_capturing(gpu)) captured_graph = this;
}

bool GraphDraws::end_capture() {
  if (captured_graph == this) captured_graph = nullptr;
  return !draws_.empty();
}

GraphDraws* GraphDraws::capturing_on(c10::Device gpu) {
  const bool is_here = captured_graph != nullptr && captured_graph->gpu_ == gpu;
  return is_here && is_capturing(gpu) ? captured_graph : nullptr;
}

at::Tensor GraphDraws::add_key(const std::optional<at::Generator>& given) {
  return add_numbers(given, {});
}

at::Tensor GraphDraws::add_numbers(const std::optional<at::Generator>& given, Numbers numbers) {
  const std::int64_t word = std::ssize(draws_);
  TORCH_CHECK(word < kMostDraws, "samebits: a CUDA graph can hold at most ", kMostDraws,
              " random ops");
  Draw draw{given, std::move(numbers)};
  if (is_gpu_default(gpu_, given)) {
    const std::uint64_t offset = generator_.get_offset();
    const std::uint64_t place = (offset - first_offset_) / kOffsetPerCapturedDraw;
    TORCH_CHECK(place <= from_default_.size(),
                "samebits: during the capture of a CUDA graph, the GPU's generator was seeded, or "
                "given a state from outside the capture. No replay could follow that.");
    if (place == from_default_.size()) {
      from_default_.push_back(word);
    } else {
      draw.repeats = from_default_[place];
      draws_[from_default_[place]].is_repeated = true;
    }
    generator_.set_offset(offset + kOffsetPerCapturedDraw);
  }
  draws_.push_back(std::move(draw));
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  return words_[word];
}

void GraphDraws::draw_for_replay() {
  const DeviceScope scope(gpu_);
  const Unobserved unobserved;
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  latest_numbers_.clear();
  std::vector<std::uint64_t> words;
  std::map<std::size_t, at::Generator> repeated;
  for (const Draw& draw : draws_) {
    const auto make = [&](const std::optional<at::Generator>& chosen) {
      const at::Generator generator = generator_or_callers(chosen);
      if (draw.is_repeated) repeated.emplace(words.size(), generator.clone());
      if (!draw.numbers) return words.push_back(next_key(generator));
      latest_numbers_.push_back(
          draw.numbers(generator).to(at::TensorOptions(gpu_), /*non_blocking=*/true));
      words.push_back(reinterpret_cast<std::uintptr_t>(latest_numbers_.back().const_data_ptr()));
    };
    if (draw.repeats.has_value()) {
      make(repeated.at(*draw.repeats).clone());
    } else {
      with_generator_for(gpu_, draw.given, make);
    }
  }
  words_.record_stream(current_stream(gpu_));
  DeviceScope::gpu()->upload(static_cast<std::uint64_t*>(words_.mutable_data_ptr()), words);
}

}  // namespace samebits::bridge

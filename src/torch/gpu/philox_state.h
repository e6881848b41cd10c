// What a script can see of a GPU's generator: a seed, and an offset that is a multiple of 4.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Generator.h>

#include <cstring>

namespace samebits::bridge {

// Stands for a GPU's default generator in a thread or in a capture. No kernel may be given one.
class PhiloxState final : public c10::GeneratorImpl {
 public:
  PhiloxState(c10::Device gpu, std::uint64_t seed, std::uint64_t offset)
      : GeneratorImpl(gpu, c10::DispatchKeySet(c10::DispatchKey::CUDA)), state_{seed, offset} {}

  void set_current_seed(std::uint64_t seed) override { state_ = {seed, 0}; }
  std::uint64_t current_seed() const override { return state_.seed; }
  std::uint64_t seed() override { return state_.seed; }
  std::uint64_t get_offset() const override { return state_.offset; }

  void set_offset(std::uint64_t offset) override {
    TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4");
    state_.offset = offset;
  }

  // The oldest states have only a seed.
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof(State) || bytes.numel() == sizeof(State::seed),
                "RNG state is wrong size");
    State state{};
    std::memcpy(&state, bytes.data(), bytes.numel());
    set_offset(state.offset);
    state_.seed = state.seed;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(State)}, at::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof(State));
    return bytes.getIntrusivePtr();
  }

 private:
  struct State {
    std::uint64_t seed, offset;
  };

  GeneratorImpl* clone_impl() const override {
    return new PhiloxState(device(), state_.seed, state_.offset);
  }

  State state_;
};

}  // namespace samebits::bridge

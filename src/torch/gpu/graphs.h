// Random ops in a CUDA graph. Nothing is drawn during the capture: each op gets a word of the GPU's
// memory instead. Before every replay the draws are made, as eager calls would make them, and those
// words are filled.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <functional>

#include "samebits/samebits.h"

namespace samebits::bridge {

class SAMEBITS_API GraphDraws {
 public:
  using Numbers = std::function<at::Tensor(const at::Generator&)>;

  // Before CUDA begins the capture, so that the words do not come from the graph's pool, whose
  // memory the graph's own kernels reuse.
  explicit GraphDraws(c10::Device gpu);
  GraphDraws(const GraphDraws&) = delete;
  GraphDraws& operator=(const GraphDraws&) = delete;
  ~GraphDraws() { end_capture(); }

  // Returns whether any op draws.
  bool end_capture();
  // On the stream that is about to replay the graph.
  void draw_for_replay();

  // Null unless this thread's next op on that GPU would be captured.
  static GraphDraws* capturing_on(c10::Device gpu);

  // An int64 tensor of one element, which will hold the op's key.
  at::Tensor add_key(const std::optional<at::Generator>& given);
  // The same, but it will hold the address of a copy of what `numbers` makes in pinned memory.
  at::Tensor add_numbers(const std::optional<at::Generator>& given, Numbers numbers);

  // Stands for the GPU's default generator during the capture. Its offset counts the draws, so that
  // a script can go back, as checkpointing does.
  const at::Generator& generator() const { return generator_; }

 private:
  struct Draw {
    std::optional<at::Generator> given;
    Numbers numbers;                     // empty for a key
    std::optional<std::size_t> repeats;  // the earlier draw whose place in the stream it has
    bool is_repeated = false;
  };

  c10::Device gpu_;
  at::Tensor words_;
  at::Generator generator_;
  std::uint64_t first_offset_;
  std::vector<Draw> draws_;
  std::vector<std::size_t> from_default_;  // the first draw at each offset
  std::vector<at::Tensor> latest_numbers_;
};

}  // namespace samebits::bridge

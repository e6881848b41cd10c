// Composite ops that PyTorch spells one way for the CPU and another for a GPU. Here both get the
// CPU's.
#include <ATen/ops/grid_sampler_2d.h>
#include <ATen/ops/grid_sampler_3d.h>
#include <ATen/ops/linear.h>

#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

struct CellWeights {
  using Fields = FieldTypes<Tensor, Tensor, OptionalTensor, OptionalTensor>;
  const Tensor& input;
  const Tensor& state;
  Tensor input_bias;
  Tensor state_bias;
};

struct CellGates {
  CellGates(const Tensor& input, const Tensor& h, const CellWeights& weights, std::int64_t gates) {
    decline_unless(input.dim() == 2 && h.dim() == 2 && input.size(0) == h.size(0),
                   "a state for each row of the input");
    decline_unless(weights.input.sizes() == at::IntArrayRef{gates * h.size(1), input.size(1)} &&
                       weights.state.sizes() == at::IntArrayRef{gates * h.size(1), h.size(1)},
                   "weights that fit the input and the state");
    from_input = at::linear(input, weights.input, weights.input_bias);
    from_state = at::linear(h, weights.state, weights.state_bias);
  }

  Tensor from_input;
  Tensor from_state;
};

Results lstm_cell(const Tensor& input, const std::vector<Tensor>& state,
                  const CellWeights& weights) {
  decline_unless(state.size() == 2 && state[0].sizes() == state[1].sizes(), "h and c of one shape");
  const CellGates sums(input, state[0], weights, 4);
  const std::vector<Tensor> gates = sums.from_state.add(sums.from_input).chunk(4, 1);
  const Tensor kept = gates[1].sigmoid().mul(state[1]);
  const Tensor admitted = gates[0].sigmoid();
  const Tensor c = kept.add(admitted.mul(gates[2].tanh()));
  const Tensor shown = gates[3].sigmoid();
  return {shown.mul(c.tanh()), c};
}

Results gru_cell(const Tensor& input, const Tensor& h, const CellWeights& weights) {
  const CellGates sums(input, h, weights, 3);
  const std::vector<Tensor> x = sums.from_input.chunk(3, 1);
  const std::vector<Tensor> s = sums.from_state.chunk(3, 1);
  const Tensor reset = x[0].add(s[0]).sigmoid();
  const Tensor update = x[1].add(s[1]).sigmoid();
  const Tensor candidate = x[2].add(reset.mul(s[2])).tanh();
  return {h.sub(candidate).mul(update).add(candidate)};
}

// Where cuDNN is on, PyTorch would take its sampler, whose backward pass races.
Results sample_grid(const Tensor& x, const Tensor& grid, std::int64_t mode, std::int64_t padding,
                    bool align_corners) {
  decline_unless(x.dim() == 4 || x.dim() == 5, "two or three spatial dimensions");
  const auto sample = x.dim() == 4 ? at::grid_sampler_2d : at::grid_sampler_3d;
  return {sample(x, grid, mode, padding, align_corners)};
}

const OpModule kCpuRouteOps([](OpRegistry& registry) {
  registry.rewrite("lstm_cell(input, hx, w_ih, w_hh, b_ih, b_hh)", lstm_cell);
  registry.rewrite("gru_cell(input, hx, w_ih, w_hh, b_ih, b_hh)", gru_cell);
  registry.rewrite("grid_sampler(input, grid, interpolation_mode, padding_mode, align_corners)",
                   sample_grid);
  // They only copy weights into one buffer, and ask whether cuDNN is on.
  registry.allow("_cudnn_rnn_flatten_weight _use_cudnn_ctc_loss _use_miopen_ctc_loss",
                 Exact::always);
});

}  // namespace
}  // namespace samebits::bridge

// Composite ops that PyTorch spells one way for the CPU and another for a GPU. Here both get the
// CPU's.
#include <ATen/ops/grid_sampler_2d.h>
#include <ATen/ops/grid_sampler_3d.h>
#include <ATen/ops/linear.h>

#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// The arguments are (input, state, input weight, state weight, input bias, state bias).
struct CellGates {
  CellGates(const Call& call, const Tensor& h, std::int64_t gates) {
    const Tensor& input = call.tensor(0);
    need(input.dim() == 2 && h.dim() == 2 && input.size(0) == h.size(0));
    need(call.tensor(2).sizes() == at::IntArrayRef{gates * h.size(1), input.size(1)});
    need(call.tensor(3).sizes() == at::IntArrayRef{gates * h.size(1), h.size(1)});
    const auto bias = [&](int i) { return call.is_none(i) ? Tensor() : call.tensor(i); };
    from_input = at::linear(input, call.tensor(2), bias(4));
    from_state = at::linear(h, call.tensor(3), bias(5));
  }

  Tensor from_input;
  Tensor from_state;
};

Results lstm_cell(const Call& call) {
  const std::vector<Tensor> state = call.tensors(1);
  need(state.size() == 2 && state[0].sizes() == state[1].sizes());
  const CellGates sums(call, state[0], 4);
  const std::vector<Tensor> gates = sums.from_state.add(sums.from_input).chunk(4, 1);
  const Tensor kept = gates[1].sigmoid().mul(state[1]);
  const Tensor admitted = gates[0].sigmoid();
  const Tensor c = kept.add(admitted.mul(gates[2].tanh()));
  const Tensor shown = gates[3].sigmoid();
  return {shown.mul(c.tanh()), c};
}

Results gru_cell(const Call& call) {
  const Tensor& h = call.tensor(1);
  const CellGates sums(call, h, 3);
  const std::vector<Tensor> x = sums.from_input.chunk(3, 1);
  const std::vector<Tensor> s = sums.from_state.chunk(3, 1);
  const Tensor reset = x[0].add(s[0]).sigmoid();
  const Tensor update = x[1].add(s[1]).sigmoid();
  const Tensor candidate = x[2].add(reset.mul(s[2])).tanh();
  return {h.sub(candidate).mul(update).add(candidate)};
}

// Where cuDNN is on, PyTorch would take its sampler, whose backward pass races.
Results sample_grid(const Call& call) {
  const Tensor& x = call.tensor(0);
  need(x.dim() == 4 || x.dim() == 5);
  const auto sample = x.dim() == 4 ? at::grid_sampler_2d : at::grid_sampler_3d;
  return {sample(x, call.tensor(1), call.integer(2), call.integer(3), call.flag(4))};
}

}  // namespace

void add_accelerator(Table& table) {
  table.rewrite("lstm_cell", lstm_cell);
  table.rewrite("gru_cell", gru_cell);
  table.rewrite("grid_sampler", sample_grid);
  // They only copy weights into one buffer, and ask whether cuDNN is on.
  table.allow("_cudnn_rnn_flatten_weight _use_cudnn_ctc_loss _use_miopen_ctc_loss", Exact::always);
}

}  // namespace samebits::bridge

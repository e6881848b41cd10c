// Recurrent layers: the rewrites of PyTorch's ops, and the fused ops that run one layer.
#include "composite/recurrent.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>

#include <numeric>

#include "torch/ops/fused.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

bool has_sizes(const Tensor& tensor, at::IntArrayRef sizes) {
  return tensor.defined() && tensor.sizes() == sizes;
}

// Declines sizes that rise or exceed the number of sequences. Returns their sum.
int64_t packed_rows(at::IntArrayRef batch_sizes, int64_t sequences) {
  need(!batch_sizes.empty() && batch_sizes.front() == sequences && batch_sizes.back() >= 0);
  need(std::is_sorted(batch_sizes.rbegin(), batch_sizes.rend()));
  return std::reduce(batch_sizes.begin(), batch_sizes.end());
}

// The five arguments that both fused ops start with. The state is copied, to be updated.
struct Layer {
  explicit Layer(const Call& call)
      : weight(call.floats(0).contiguous()),
        batch_sizes(call.integers(1)),
        h(call.floats(3).clone(at::MemoryFormat::Contiguous)),
        c(call.is_none(4) ? Tensor() : call.floats(4).clone(at::MemoryFormat::Contiguous)),
        layer{c.defined(), call.flag(2), {batch_sizes.data(), batch_sizes.size()}, {}} {
    need(h.dim() == 2 && (!c.defined() || c.sizes() == h.sizes()));
    units = h.size(1);
    width = layer.gates() * units;
    rows = packed_rows(batch_sizes, h.size(0));
    need(has_sizes(weight, {width, units}));
    if (!h.is_meta()) layer.weight = in(weight);
  }

  Tensor weight;
  Sizes batch_sizes;
  Tensor h;
  Tensor c;
  ops::RecurrentLayer layer;
  int64_t units;
  int64_t width;
  int64_t rows;
};

Results recur(const Call& call) {
  const Layer one(call);
  const Tensor input_gates = call.floats(5).contiguous();
  const Tensor bias = contiguous_if_defined(call.optional_floats(6));
  need(has_sizes(input_gates, {one.rows, one.width}));
  need(!bias.defined() || has_sizes(bias, {one.width}));
  const Tensor output = allocate(one.h, {one.rows, one.units});
  const Tensor saved =
      call.flag(7) ? allocate(one.h, {one.rows, one.layer.saved_values() * one.units}) : Tensor();
  if (!output.is_meta()) {
    ops::recur(device(), one.layer, in(bias).data, in(input_gates), {out(one.h), out(one.c)},
               out(output), out(saved));
  }
  return {output, one.h, one.c, saved};
}

Results recur_backward(const Call& call) {
  const Layer one(call);
  const Tensor d_output = call.floats(5).contiguous();
  const Tensor saved = call.floats(6).contiguous();
  need(has_sizes(d_output, {one.rows, one.units}));
  need(has_sizes(saved, {one.rows, one.layer.saved_values() * one.units}));
  const Tensor d_gates = allocate(one.h, {one.rows, one.width});
  const Tensor d_weight = allocate(one.h, one.weight.sizes());
  const Tensor d_bias = allocate(one.h, {one.width});
  if (!d_gates.is_meta()) {
    ops::recur_backward(device(), one.layer, in(saved), in(d_output),
                        {{out(one.h), out(one.c)}, out(d_gates), out(d_weight), out(d_bias).data});
  }
  return {d_gates, one.h, one.c, d_weight, d_bias};
}

enum class CellKind : std::uint8_t { lstm, gru, tanh, relu };

// Has no fused form. It is rewritten because PyTorch multiplies the inputs of all steps at once on
// the CPU and step by step on a GPU, which rounds the weights' gradients differently.
Results plain_recurrence(const RecurrentInputs& inputs, CellKind kind);

// The stacked layers of one call, over packed rows.
class Stack {
 public:
  // The call's arguments from `first` on are the state, parameters, has_biases, num_layers,
  // dropout, train and bidirectional.
  Stack(const Call& call, int first, CellKind kind, std::vector<int64_t> batch_sizes)
      : kind_(kind),
        parameters_(call.tensors(first + 1)),
        batch_sizes_(std::move(batch_sizes)),
        biased_(call.flag(first + 2)),
        layers_(call.integer(first + 3)),
        dropout_(call.flag(first + 5) ? call.real(first + 4) : 0),
        directions_(call.flag(first + 6) ? 2 : 1) {
    const bool lstm = kind == CellKind::lstm;
    const std::vector<Tensor> state = lstm ? call.tensors(first) : std::vector{call.tensor(first)};
    need(state.size() == (lstm ? 2 : 1) && layers_ > 0 && layers_ <= std::ssize(parameters_));
    for (const Tensor& part : state) {
      need(part.dim() == 3 && part.size(0) == layers_ * directions_ &&
           part.scalar_type() == call.floating(0).scalar_type());
      need(part.size(1) == state[0].size(1));
    }
    h_ = state[0];
    if (lstm) c_ = state[1];
    projected_ = lstm && h_.size(2) != c_.size(2);
    need(std::ssize(parameters_) == layers_ * directions_ * parameters_each());
    for (const Tensor& parameter : parameters_)
      need(parameter.scalar_type() == call.floating(0).scalar_type());
  }

  // The output's rows, and the final h and c.
  Results run(Tensor rows) const {
    need(rows.dim() == 2 && rows.size(0) == packed_rows(batch_sizes_, h_.size(1)));
    std::vector<Tensor> final_h;
    std::vector<Tensor> final_c;
    for (int64_t layer = 0; layer < layers_; ++layer) {
      if (layer > 0) rows = at::dropout(rows, dropout_, true);
      std::vector<Tensor> outputs;
      for (int64_t direction = 0; direction < directions_; ++direction) {
        const Results results = run_layer(rows, layer * directions_ + direction, direction == 1);
        outputs.push_back(results[0]);
        final_h.push_back(results[1]);
        final_c.push_back(results[2]);
      }
      rows = directions_ == 1 ? outputs[0] : at::cat(outputs, 1);
    }
    Results results{rows, at::stack(final_h)};
    if (c_.defined()) results.push_back(at::stack(final_c));
    return results;
  }

 private:
  int64_t parameters_each() const { return (biased_ ? 4 : 2) + (projected_ ? 1 : 0); }

  Results run_layer(const Tensor& rows, int64_t index, bool reverse) const {
    const Tensor* own = &parameters_[index * parameters_each()];
    const int64_t width =
        c_.defined() ? 4 * c_.size(2) : (kind_ == CellKind::gru ? 3 : 1) * h_.size(2);
    need(has_sizes(own[0], {width, rows.size(1)}) && has_sizes(own[1], {width, h_.size(2)}));
    need(!biased_ || (has_sizes(own[2], {width}) && has_sizes(own[3], {width})));
    const RecurrentInputs inputs{at::linear(rows, own[0], biased_ ? own[2] : Tensor()),
                                 h_[index],
                                 c_.defined() ? c_[index] : c_,
                                 own[1],
                                 biased_ ? own[3] : Tensor(),
                                 batch_sizes_,
                                 reverse};
    if (kind_ == CellKind::tanh || kind_ == CellKind::relu) return plain_recurrence(inputs, kind_);
    if (projected_) return unfused_recurrence(inputs, own[parameters_each() - 1]);
    const bool fuse =
        can_fuse({inputs.input_gates, inputs.h, inputs.c, inputs.weight, inputs.bias});
    return fuse ? fused_recurrence(inputs) : unfused_recurrence(inputs);
  }

  CellKind kind_;
  std::vector<Tensor> parameters_;
  std::vector<int64_t> batch_sizes_;
  bool biased_;
  int64_t layers_;
  double dropout_;
  int64_t directions_;
  bool projected_;
  Tensor h_;
  Tensor c_;
};

void add_stack(Table& table, const std::string& name, CellKind kind) {
  const auto padded = [=](const Call& call) {
    need(call.floating(0).dim() == 3);
    const bool batch_first = call.flag(8);
    const Tensor input = batch_first ? call.floating(0).transpose(0, 1) : call.floating(0);
    const Stack stack(call, 1, kind, std::vector<int64_t>(input.size(0), input.size(1)));
    Results results = stack.run(input.flatten(0, 1));
    results[0] = results[0].view({input.size(0), input.size(1), results[0].size(1)});
    if (batch_first) results[0] = results[0].transpose(0, 1);
    return results;
  };
  const auto packed = [=](const Call& call) {
    const Tensor sizes = call.tensor(1).contiguous();
    need(sizes.dim() == 1 && sizes.scalar_type() == at::kLong);
    const auto* first = sizes.const_data_ptr<int64_t>();
    return Stack(call, 2, kind, {first, first + sizes.numel()}).run(call.floating(0));
  };
  table.define(name + ".input", {.kernel = padded, .takes = Takes::floating, .rewrites = true});
  table.define(name + ".data", {.kernel = packed, .takes = Takes::floating, .rewrites = true});
}

// Sequences that have ended, or not yet begun, keep their state.
Tensor with_first_rows(const Tensor& state, const Tensor& rows) {
  const int64_t count = rows.size(0);
  return count == state.size(0) ? rows : at::cat({rows, state.slice(0, count)});
}

Results plain_recurrence(const RecurrentInputs& inputs, CellKind kind) {
  std::vector<Tensor> steps = inputs.input_gates.split_with_sizes(inputs.batch_sizes);
  Tensor h = inputs.h;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[inputs.reverse ? steps.size() - 1 - i : i];
    step = step.add(at::linear(h.narrow(0, 0, step.size(0)), inputs.weight, inputs.bias));
    step = kind == CellKind::tanh ? step.tanh() : step.relu();
    h = with_first_rows(h, step);
  }
  return {at::cat(steps), h, Tensor()};
}

}  // namespace

Results unfused_recurrence(const RecurrentInputs& inputs, const Tensor& projection) {
  std::vector<Tensor> steps = inputs.input_gates.split_with_sizes(inputs.batch_sizes);
  Tensor h = inputs.h;
  Tensor c = inputs.c;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[inputs.reverse ? steps.size() - 1 - i : i];
    const Tensor old_h = h.narrow(0, 0, step.size(0));
    const Tensor state_gates = at::linear(old_h, inputs.weight, inputs.bias);
    if (c.defined()) {
      const std::vector<Tensor> gates = step.add(state_gates).chunk(4, 1);
      const Tensor kept = gates[1].sigmoid().mul(c.narrow(0, 0, step.size(0)));
      const Tensor new_c = kept.add(gates[0].sigmoid().mul(gates[2].tanh()));
      step = gates[3].sigmoid().mul(new_c.tanh());
      if (projection.defined()) step = at::linear(step, projection);
      c = with_first_rows(c, new_c);
    } else {
      const std::vector<Tensor> x = step.chunk(3, 1);
      const std::vector<Tensor> s = state_gates.chunk(3, 1);
      const Tensor candidate = x[2].add(x[0].add(s[0]).sigmoid().mul(s[2])).tanh();
      step = old_h.sub(candidate).mul(x[1].add(s[1]).sigmoid()).add(candidate);
    }
    h = with_first_rows(h, step);
  }
  return {at::cat(steps), h, c};
}

void add_recurrent(Table& table) {
  const std::string layer = "Tensor weight, int[] batch_sizes, bool reverse, Tensor h, Tensor? c";
  table.add_op("samebits::recur(" + layer +
                   ", Tensor input_gates, Tensor? bias, bool training) -> "
                   "(Tensor, Tensor, Tensor, Tensor)",
               recur);
  table.add_op("samebits::recur_backward(" + layer +
                   ", Tensor gradient, Tensor saved) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
               recur_backward);
  add_stack(table, "lstm", CellKind::lstm);
  add_stack(table, "gru", CellKind::gru);
  add_stack(table, "rnn_tanh", CellKind::tanh);
  add_stack(table, "rnn_relu", CellKind::relu);
}

}  // namespace samebits::bridge

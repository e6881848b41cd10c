// Recurrent layers: the rewrites of PyTorch's ops, and the fused ops that run one layer.
#include "composite/recurrent.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>

#include <numeric>

#include "torch/ops/fused.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

bool has_sizes(const Tensor& tensor, at::IntArrayRef sizes) {
  return tensor.defined() && tensor.sizes() == sizes;
}

// Declines sizes that rise or exceed the number of sequences. Returns their sum.
int64_t packed_rows(at::IntArrayRef batch_sizes, int64_t sequences) {
  decline_unless(
      !batch_sizes.empty() && batch_sizes.front() == sequences && batch_sizes.back() >= 0,
      "batch sizes that start at the number of sequences");
  decline_unless(std::is_sorted(batch_sizes.rbegin(), batch_sizes.rend()),
                 "batch sizes that do not rise");
  return std::reduce(batch_sizes.begin(), batch_sizes.end());
}

// What both fused ops start with.
struct LayerArguments {
  using Fields = FieldTypes<RealTensor, Sizes, bool, RealTensor, OptionalRealTensor>;
  Tensor weight;
  Sizes batch_sizes;
  bool reverse;
  Tensor h;
  Tensor c;
};

// The state is copied, to be updated.
struct Layer {
  explicit Layer(const LayerArguments& given)
      : weight(given.weight.contiguous()),
        batch_sizes(given.batch_sizes),
        h(given.h.clone(at::MemoryFormat::Contiguous)),
        c(given.c.defined() ? given.c.clone(at::MemoryFormat::Contiguous) : Tensor()),
        layer{c.defined(), given.reverse, {batch_sizes.data(), batch_sizes.size()}, {}} {
    decline_unless_type(weight, at::kFloat);
    decline_unless(h.dim() == 2 && (!c.defined() || c.sizes() == h.sizes()),
                   "h and c as [sequence, unit]");
    units = h.size(1);
    width = layer.gates() * units;
    rows = packed_rows(batch_sizes, h.size(0));
    decline_unless(has_sizes(weight, {width, units}), "a weight that fits the state");
    if (!h.is_meta()) layer.weight = in(weight);
  }

  Tensor weight;
  Sizes batch_sizes;
  Tensor h;
  Tensor c;
  composite::RecurrentLayer<float> layer;
  int64_t units;
  int64_t width;
  int64_t rows;
};

Results recur(const LayerArguments& given, const RealTensor& given_gates,
              const OptionalRealTensor& given_bias, bool training) {
  const Layer one(given);
  const Tensor input_gates = given_gates.contiguous();
  const Tensor bias = contiguous_if_defined(given_bias);
  decline_unless(has_sizes(input_gates, {one.rows, one.width}), "input gates for each row");
  decline_unless(!bias.defined() || has_sizes(bias, {one.width}), "one bias for each gate");
  const Tensor output = allocate(one.h, {one.rows, one.units});
  const Tensor saved =
      training ? allocate(one.h, {one.rows, one.layer.saved_values() * one.units}) : Tensor();
  if (!output.is_meta()) {
    composite::recur(device(), one.layer, in(bias).data, in(input_gates), {out(one.h), out(one.c)},
                     out(output), out(saved));
  }
  return {output, one.h, one.c, saved};
}

Results recur_backward(const LayerArguments& given, const RealTensor& gradient,
                       const RealTensor& given_saved) {
  const Layer one(given);
  const Tensor d_output = gradient.contiguous();
  const Tensor saved = given_saved.contiguous();
  decline_unless(has_sizes(d_output, {one.rows, one.units}), "a gradient for each row");
  decline_unless(has_sizes(saved, {one.rows, one.layer.saved_values() * one.units}),
                 "the values that the forward pass saved");
  const Tensor d_gates = allocate(one.h, {one.rows, one.width});
  const Tensor d_weight = allocate(one.h, one.weight.sizes());
  const Tensor d_bias = allocate(one.h, {one.width});
  if (!d_gates.is_meta()) {
    composite::recur_backward(
        device(), one.layer, in(saved), in(d_output),
        {{out(one.h), out(one.c)}, out(d_gates), out(d_weight), out(d_bias).data});
  }
  return {d_gates, one.h, one.c, d_weight, d_bias};
}

enum class CellKind : std::uint8_t { lstm, gru, tanh, relu };

// Has no fused form. It is rewritten because PyTorch multiplies the inputs of all steps at once on
// the CPU and step by step on a GPU, which rounds the weights' gradients differently.
Results plain_recurrence(const RecurrentInputs& inputs, CellKind kind);

struct StackArguments {
  using Fields = FieldTypes<RealTensor, std::vector<Tensor>, std::vector<Tensor>, bool, int64_t,
                            double, bool, bool>;
  Tensor input;
  std::vector<Tensor> state;  // h, and c for an LSTM
  std::vector<Tensor> parameters;
  bool has_biases;
  int64_t layers;
  double dropout;
  bool train;
  bool bidirectional;
};

// The stacked layers of one call, over packed rows.
class LayerStack {
 public:
  LayerStack(const StackArguments& given, CellKind kind, std::vector<int64_t> batch_sizes)
      : kind_(kind),
        parameters_(given.parameters),
        batch_sizes_(std::move(batch_sizes)),
        biased_(given.has_biases),
        layers_(given.layers),
        dropout_(given.train ? given.dropout : 0),
        directions_(given.bidirectional ? 2 : 1) {
    const bool lstm = kind == CellKind::lstm;
    const std::vector<Tensor>& state = given.state;
    decline_unless(
        state.size() == (lstm ? 2 : 1) && layers_ > 0 && layers_ <= std::ssize(parameters_),
        "a state and parameters for each layer");
    for (const Tensor& part : state) {
      decline_unless(part.dim() == 3 && part.size(0) == layers_ * directions_ &&
                         part.scalar_type() == given.input.scalar_type(),
                     "a state of the input's type for each layer and direction");
      decline_unless(part.size(1) == state[0].size(1), "h and c for the same sequences");
    }
    h_ = state[0];
    if (lstm) c_ = state[1];
    projected_ = lstm && h_.size(2) != c_.size(2);
    decline_unless(std::ssize(parameters_) == layers_ * directions_ * parameters_each(),
                   "each layer's parameters");
    for (const Tensor& parameter : parameters_) {
      decline_unless(parameter.scalar_type() == given.input.scalar_type(),
                     "parameters of the input's type");
    }
  }

  // The output's rows, and the final h and c.
  Results run(Tensor rows) const {
    decline_unless(rows.dim() == 2 && rows.size(0) == packed_rows(batch_sizes_, h_.size(1)),
                   "as many rows as the batch sizes add to");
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
    decline_unless(
        has_sizes(own[0], {width, rows.size(1)}) && has_sizes(own[1], {width, h_.size(2)}),
        "weights that fit the input and the state");
    decline_unless(!biased_ || (has_sizes(own[2], {width}) && has_sizes(own[3], {width})),
                   "one bias for each gate");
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

void define_stack(OpRegistry& registry, const std::string& name, CellKind kind) {
  const auto padded = [=](const StackArguments& given, bool batch_first) {
    decline_unless(given.input.dim() == 3, "an input of three dimensions");
    const Tensor input = batch_first ? given.input.transpose(0, 1) : given.input;
    const LayerStack stack(given, kind, std::vector<int64_t>(input.size(0), input.size(1)));
    Results results = stack.run(input.flatten(0, 1));
    results[0] = results[0].view({input.size(0), input.size(1), results[0].size(1)});
    if (batch_first) results[0] = results[0].transpose(0, 1);
    return results;
  };
  const auto packed = [=](const StackArguments& given, const Tensor& batch_sizes) {
    const Tensor sizes = batch_sizes.contiguous();
    decline_unless(sizes.dim() == 1 && sizes.scalar_type() == at::kLong,
                   "a vector of int64 batch sizes");
    const auto* first = sizes.const_data_ptr<int64_t>();
    return LayerStack(given, kind, {first, first + sizes.numel()}).run(given.input);
  };
  const std::string names = "hx, params, has_biases, num_layers, dropout, train, bidirectional";
  registry.define(name + ".input(input, " + names + ", batch_first)",
                  {.kernel = padded, .dtypes = DtypeSupport::floating, .rewrites = true});
  registry.define(name + ".data(data, " + names + ", batch_sizes)",
                  {.kernel = packed, .dtypes = DtypeSupport::floating, .rewrites = true});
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

const OpModule kRecurrentOps([](OpRegistry& registry) {
  const std::string layer = "Tensor weight, int[] batch_sizes, bool reverse, Tensor h, Tensor? c";
  registry.declare("samebits::recur(" + layer +
                   ", Tensor input_gates, Tensor? bias, bool training) -> "
                   "(Tensor, Tensor, Tensor, Tensor)");
  registry.declare("samebits::recur_backward(" + layer +
                   ", Tensor gradient, Tensor saved) -> (Tensor, Tensor, Tensor, Tensor, Tensor)");
  registry.define(
      "samebits::recur(weight, batch_sizes, reverse, h, c, input_gates, bias, training)", recur);
  registry.define("samebits::recur_backward(weight, batch_sizes, reverse, h, c, gradient, saved)",
                  recur_backward);
  define_stack(registry, "lstm", CellKind::lstm);
  define_stack(registry, "gru", CellKind::gru);
  define_stack(registry, "rnn_tanh", CellKind::tanh);
  define_stack(registry, "rnn_relu", CellKind::relu);
});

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

}  // namespace samebits::bridge

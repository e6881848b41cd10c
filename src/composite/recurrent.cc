#include "composite/recurrent.h"

#include <optional>
#include <utility>

#include "composite/reductions.h"
#include "spec/cells.h"
#include "spec/matmul.h"

namespace samebits::composite {
namespace {

template <class T>
View<T> batch_of_one(const View<T>& matrix) {
  return {matrix.data, {{1, 0}, matrix.layout[0], matrix.layout[1]}};
}

// A matrix that every step multiplies by. It is cut into panels once, if there are several steps.
template <class T>
class Weights {
 public:
  Weights(const Device& device, const Input<T>& matrix, bool reused)
      : device_(device),
        matrix_(matrix),
        reused_(reused),
        width_(reused && matrix.size(1) % device.panel_columns() == 0 ? device.panel_columns()
                                                                      : matrix.size(1)) {}

  // out = a * matrix + bias
  void multiply(const Input<T>& a, const Output<T>& out, const Input<T>& bias) {
    device_.run(product(a, out, bias));
  }

  // The same, and then the cell that reads `out`.
  void step(const Input<T>& a, const Output<T>& out, const Input<T>& bias,
            const CellArgs<T>& cell) {
    if (device_.try_run(CellStepArgs<T>{a, matrix_, out, spread(bias, out), cell})) return;
    const MatmulArgs<T> by_panels = product(a, out, bias);
    if (device_.try_run(PanelCellStepArgs<T>{by_panels, cell})) return;
    device_.run(by_panels);
    device_.run(cell);
  }

 private:
  MatmulArgs<T> product(const Input<T>& a, const Output<T>& out, const Input<T>& bias) {
    const Input<T> b = panels();
    Input<T> repeated = batch_of_one(a);
    repeated.layout[0].size = b.size(0);
    return {repeated, b, cut(out), cut(spread(bias, out))};
  }

  static Input<T> spread(const Input<T>& bias, const Output<T>& out) {
    return {bias.data, bias.layout.broadcast_to(out.layout)};
  }

  template <class Element>
  View<Element> cut(const View<Element>& matrix) const {
    const int64_t stride = matrix.stride(1);
    const int64_t panels = width_ == 0 ? 1 : matrix.size(1) / width_;
    return {matrix.data, {{panels, width_ * stride}, matrix.layout[0], {width_, stride}}};
  }

  Input<T> panels() {
    if (!reused_) return cut(matrix_);
    if (!copy_.has_value()) {
      map(device_, Function::identity, copy_.emplace(device_, cut(matrix_).layout), {cut(matrix_)});
    }
    return *copy_;
  }

  const Device& device_;
  Input<T> matrix_;
  bool reused_;
  int64_t width_;
  std::optional<Scratch<T>> copy_;
};

// Lists a cell's operands: matrices, each one or more blocks of `units` columns.
template <class T>
class CellCall {
 public:
  CellCall(Cell cell, int64_t rows, int64_t units) : args_{cell, rows, units, {}, {}} {}

  CellCall& read(const Input<T>& matrix, int blocks = 1) {
    return append(args_.in, inputs_, matrix, blocks);
  }
  CellCall& write(const Output<T>& matrix, int blocks = 1) {
    return append(args_.out, outputs_, matrix, blocks);
  }
  const CellArgs<T>& args() const { return args_; }

 private:
  CellCall& append(typename CellArgs<T>::Rows* list, int& count, const Input<T>& matrix,
                   int blocks) {
    for (int block = 0; block < blocks; ++block) {
      list[count++] = {const_cast<T*>(matrix.data) + block * args_.units, matrix.stride(0)};
    }
    return *this;
  }

  CellArgs<T> args_;
  int inputs_ = 0;
  int outputs_ = 0;
};

// Calls step(first row, rows) for each time step.
template <class Step>
void for_each_step(std::span<const int64_t> batch_sizes, int64_t rows, bool backwards, Step step) {
  const int64_t steps = std::ssize(batch_sizes);
  for (int64_t t = 0, done = 0; t < steps; ++t) {
    const int64_t count = batch_sizes[backwards ? steps - 1 - t : t];
    step(backwards ? rows - done - count : done, count);
    done += count;
  }
}

}  // namespace

template <class T>
void recur(const Device& device, const RecurrentLayer<T>& layer, const T* bias,
           const Input<T>& input_gates, const RecurrentState<T>& state, const Output<T>& out,
           const Output<T>& saved) {
  const int64_t units = layer.units();
  const int64_t width = layer.gates() * units;
  const int64_t sequences = state.h.size(0);
  const Scratch<T> state_gates(device, Layout::contiguous({sequences, width}));
  const Scratch<T> unsaved(device, Layout::contiguous({sequences, layer.saved_values() * units}));
  Weights<T> weights(device, layer.weight.transpose(0, 1), layer.batch_sizes.size() > 2);
  // While the same sequences go on, h is the last step's output, and state.h is out of date.
  Output<T> latest = state.h.narrow(0, 0, 0);
  const auto update_state = [&] {
    const Output<T> rows = state.h.narrow(0, 0, latest.size(0));
    if (latest.data != rows.data) map(device, Function::identity, rows, {latest});
  };
  for_each_step(layer.batch_sizes, out.size(0), layer.reverse, [&](int64_t first, int64_t rows) {
    if (rows != latest.size(0)) {
      update_state();
      latest = state.h.narrow(0, 0, rows);
    }
    const Input<T> h = std::exchange(latest, out.narrow(0, first, rows));
    CellCall<T> cell(layer.lstm ? Cell::lstm : Cell::gru, rows, units);
    cell.read(input_gates.narrow(0, first, rows), layer.gates()).read(state_gates, layer.gates());
    cell.read(h).write(latest);
    if (layer.lstm) cell.read(state.c).write(state.c);
    cell.write(saved.data == nullptr ? Output<T>(unsaved) : saved.narrow(0, first, rows),
               layer.saved_values());
    weights.step(h, state_gates.narrow(0, 0, rows), flat(bias, width), cell.args());
  });
  update_state();
}

template <class T>
void recur_backward(const Device& device, const RecurrentLayer<T>& layer, const Input<T>& saved,
                    const Input<T>& d_out, const RecurrentGradients<T>& gradients) {
  const int64_t units = layer.units();
  const Output<T>& d_h = gradients.state.h;
  const Output<T>& d_c = gradients.state.c;
  // An LSTM's gates have one gradient for both of their sources; a GRU's have two.
  const Scratch<T> gru_gates(device, layer.lstm ? Layout() : gradients.input_gates.layout);
  const Output<T> d_state_gates = layer.lstm ? gradients.input_gates : gru_gates;
  const Scratch<T> direct(device, d_h.layout);
  Weights<T> weights(device, layer.weight, layer.batch_sizes.size() > 2);
  // The gates' gradients of the step before, which have not yet been multiplied into d_h.
  Input<T> pending = d_state_gates.narrow(0, 0, 0);
  const auto addend = [&] {
    return layer.lstm ? Output<T>() : direct.narrow(0, 0, pending.size(0));
  };
  const auto update_state = [&] {
    if (pending.size(0) > 0) weights.multiply(pending, d_h.narrow(0, 0, pending.size(0)), addend());
  };

  for_each_step(layer.batch_sizes, d_out.size(0), !layer.reverse, [&](int64_t first, int64_t rows) {
    const auto step = [&](const auto& matrix) { return matrix.narrow(0, first, rows); };
    CellCall<T> cell(layer.lstm ? Cell::lstm_gradient : Cell::gru_gradient, rows, units);
    cell.read(step(d_out)).read(d_h).write(step(gradients.input_gates), layer.gates());
    if (layer.lstm) {
      cell.read(d_c).read(step(saved), 6).write(d_c);
    } else {
      cell.read(step(saved), 5).write(step(d_state_gates), 3).write(direct);
    }
    if (rows == pending.size(0)) {
      weights.step(pending, d_h.narrow(0, 0, rows), addend(), cell.args());
    } else {
      update_state();
      device.run(cell.args());
    }
    pending = step(d_state_gates);
  });
  update_state();

  const Input<T> old_h = saved.narrow(1, (layer.saved_values() - 1) * units, units);
  device.run(MatmulArgs<T>{batch_of_one(d_state_gates.transpose(0, 1)), batch_of_one(old_h),
                           batch_of_one(gradients.weight)});
  sum<T>(device, Term::value, d_state_gates, 0b01, gradients.bias);
}

SAMEBITS_INSTANTIATE(recur)
SAMEBITS_INSTANTIATE(recur_backward)

}  // namespace samebits::composite

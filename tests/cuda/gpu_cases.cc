#include "gpu_cases.h"

#include "composite/normalization.h"
#include "composite/recurrent.h"
#include "composite/reductions.h"
#include "composite/windows.h"
#include "cuda/backend.h"
#include "spec/attention.h"
#include "spec/losses.h"
#include "spec/matmul.h"
#include "spec/softmax.h"
#include "test_device.h"

namespace samebits::test {
namespace {

// Rows that start on 16 bytes, which the other cases' guards prevent.
Output<float> aligned(Arena& arena, const Layout& shape) {
  float* data = arena.array(shape.count() + 3);
  while (reinterpret_cast<std::uintptr_t>(data) % 16 != 0) ++data;
  return {data, shape.packed()};
}

void aligned_matmul(Arena& arena, const Device& device) {
  const int64_t batch = arena.size(2);
  const auto size = [&](int64_t most) { return 4 * arena.between(1, most / 4); };
  const std::vector<int64_t> s{size(300), size(300), size(600)};
  const auto matrix = [&](int64_t m, int64_t n) {
    return arena.one_in(2) ? aligned(arena, Layout::contiguous({batch, m, n}))
                           : aligned(arena, Layout::contiguous({batch, n, m})).transpose(1, 2);
  };
  device.run(MatmulArgs<float>{matrix(s[0], s[2]), matrix(s[2], s[1]), matrix(s[0], s[1]),
                               arena.one_in(2) ? matrix(s[0], s[1]) : Output<float>()});
}

// Several tiles each way, and several chains.
void wide_convolution(Arena& arena, const Device& device) {
  const int64_t inputs = arena.between(20, 150);
  const int64_t outputs = arena.between(20, 150);
  const int64_t stride = arena.size(2);
  const int64_t dilation = arena.size(3);
  const int64_t length = arena.between(70, 200);
  const ConvolutionShape shape{1, {{1, 1, stride}}, {{0, 0, dilation}}, {{1, 1, dilation}}};
  device.run(ConvolutionArgs<float>{static_cast<ConvolutionPass>(arena.between(0, 2)), shape,
                                    arena.tensor({2, inputs, 1, 1, length}),
                                    arena.tensor({outputs, inputs, 1, 1, 3}),
                                    arena.tensor({2, outputs, 1, 1, (length - 1) / stride + 1})});
}

// Too far to reach with 32-bit coordinates.
void far_convolution(Arena& arena, const Device& device) {
  const int64_t far = int64_t{1} << 31;
  const ConvolutionShape shape{1, {{1, 1, 1}}, {{0, 0, far}}, {{1, 1, far}}};
  // The CPU's tuned kernel would make room for the padding.
  const TestDevice spec("scalar");
  const bool is_gpu = dynamic_cast<const cuda::Backend*>(&device) != nullptr;
  (is_gpu ? device : *spec)
      .run(ConvolutionArgs<float>{static_cast<ConvolutionPass>(arena.between(0, 2)), shape,
                                  arena.tensor({2, 3, 1, 2, 9}), arena.tensor({4, 3, 1, 1, 3}),
                                  arena.tensor({2, 4, 1, 2, 9})});
}

// Several panels or chains of features, or more keys or queries than one group of chains holds.
void large_attention(Arena& arena, const Device& device) {
  const int64_t kind = arena.between(0, 3);
  const int64_t features = kind == 0 ? arena.between(60, 300) : 4 * arena.size(4);
  const int64_t values = kind == 0 ? arena.between(60, 300) : 4 * arena.size(4);
  const int64_t queries = kind == 1 ? arena.between(2100, 2300) : arena.between(1, 150);
  const int64_t keys = kind == 2 ? arena.between(4100, 4500) : arena.between(1, 200);
  const auto per_query = [&](int64_t width) {
    return aligned(arena, Layout::contiguous({1, 2, queries, width}));
  };
  const auto per_key = [&](int64_t width) {
    return aligned(arena, Layout::contiguous({1, 1, keys, width}));
  };
  const AttentionArgs<float> args{per_query(features),
                                  per_key(features),
                                  per_key(values),
                                  {},
                                  kind != 2 && arena.one_in(2),
                                  0.01F,
                                  1,
                                  1,
                                  0,
                                  per_query(values),
                                  per_query(2)};
  device.run(args);
  device.run(AttentionGradientArgs<float>{args, per_query(values), per_query(features),
                                          per_key(features), per_key(values)});
}

void huge_softmax(Arena& arena, const Device& device) {
  const int64_t length = kSumBlock * kSumBlock + arena.between(-1, 1);
  device.run(SoftmaxArgs<float>{arena.one_in(2), 1, length, arena.array(length), nullptr,
                                arena.array(length)});
}

// Too many taps to send as a kernel's arguments.
void long_windows(Arena& arena, const Device& device) {
  const int64_t inputs = arena.between(300, 9000);
  const composite::Windows windows{composite::Taps(), composite::Taps(),
                                   composite::adaptive_taps(inputs, inputs / 2)};
  const Input<float> x = arena.tensor({1, 2, 1, 1, inputs});
  composite::window_sums(device, windows, x, arena.tensor({1, 2, 1, 1, inputs / 2}));
}

// x += y * c on many tensors: together on a GPU, and one by one on the CPU.
void many_maps(Arena& arena, const Device& device) {
  const Function function = arena.one_in(4) ? Function::elu : Function::addcmul;
  const Output<float> shared = {arena.array(1), {{1, 0}}};
  const double constant = arena.value();
  const auto* gpu = dynamic_cast<const cuda::Backend*>(&device);
  std::vector<cuda::TensorEntry> entries;
  MapArgs model{};
  for (int64_t left = arena.size(200); left > 0; --left) {
    const int64_t count = arena.one_in(10) ? 0 : arena.size(3000);
    const Output<float> x = aligned(arena, {{count, 1}});
    const Output<float> y = composite::flat(arena.array(count), count);
    const Output<float> c{shared.data, {{count, 0}}};
    model = {function, Type::float32, x, {x, y, c, constant}};
    entries.push_back({{x.data, x.data, y.data, c.data}, count});
    if (gpu == nullptr) device.run(model);
  }
  if (gpu != nullptr) gpu->run_for_all(model, entries);
}

// Steps of several chains, and layers too large for one kernel a step.
void wide_recurrence(Arena& arena, const Device& device) {
  const int64_t units = arena.one_in(4) ? arena.between(1020, 1030) : arena.between(65, 300);
  const int64_t sequences = arena.size(9);
  const std::vector<int64_t> batch_sizes{sequences, sequences, arena.size(sequences)};
  const int64_t rows = 2 * sequences + batch_sizes[2];
  const auto matrix = [&](int64_t m, int64_t n) { return arena.tensor({m, n}, contiguous); };
  composite::RecurrentLayer<float> layer{arena.one_in(2), arena.one_in(2), batch_sizes, {}};
  const int64_t width = layer.gates() * units;
  layer.weight = matrix(width, units);
  const composite::RecurrentState<float> state{matrix(sequences, units), matrix(sequences, units)};
  const Output<float> gates = matrix(rows, width);
  const Output<float> out = matrix(rows, units);
  const Output<float> saved = matrix(rows, layer.saved_values() * units);
  composite::recur(device, layer, arena.array(width), gates, state, out, saved);
  composite::recur_backward(device, layer, saved, out,
                            {state, gates, matrix(width, units), arena.array(width)});
}

// Every team, with lines of one block and of several, and lines too long for any.
void long_norms(Arena& arena, const Device& device) {
  constexpr uint32_t kDims[][2] = {{0b101, 0b101}, {0b100, 0b011}, {0b110, 0b101}};
  const uint32_t* dims = kDims[arena.between(0, 2)];
  const int64_t channels = arena.one_in(3) ? arena.between(64, 70) : arena.size(9);
  const std::vector<int64_t> sizes{arena.size(2), channels, arena.size(300000 / channels)};
  const Input<float> x = arena.tensor(sizes);
  const int64_t statistics = x.layout.subset(~dims[0]).count();
  const int64_t parameters = x.layout.subset(~dims[1]).count();
  const Norm<float> norm{x,
                         dims[0],
                         dims[1],
                         arena.array(parameters),
                         arena.array(statistics),
                         arena.array(statistics)};
  const Norm<float>::Running running{arena.array(statistics), arena.array(statistics), 0.1};
  const float* bias = arena.array(parameters);
  const Output<float> out = arena.tensor(sizes);
  composite::measure_and_normalize(device, norm, 1e-5, running, bias, out);
  composite::norm_gradients(
      device, norm, true, out,
      {arena.tensor(sizes), arena.array(parameters), arena.array(parameters)});
}

// A GPU gathers, and the CPU scatters.
void maxima_gradient(Arena& arena, const Device& device) {
  const std::vector<int64_t> inputs = arena.sizes(5, 20000);
  std::vector<int64_t> outputs = inputs;
  composite::Windows windows;
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    windows[axis] = composite::adaptive_taps(inputs[2 + axis], arena.size(2 * inputs[2 + axis]));
    outputs[2 + axis] = windows[axis].outputs();
  }
  const Output<float> x = arena.tensor(inputs, contiguous);
  const Output<float> maxima = arena.tensor(outputs, contiguous);
  const View<int64_t> positions = arena.tensor<int64_t>(outputs, contiguous);
  composite::window_maxima(device, windows, x, maxima, positions.data);
  if (composite::gather_window_maxima_gradient(device, windows, maxima, positions, x)) return;
  const auto flat = []<class T>(const View<T>& view) {
    return View<T>{view.data, Layout::contiguous({view.size(0), view.size(1), plane_size(view)})};
  };
  composite::window_maxima_gradient(device, flat(maxima), flat(positions), flat(x));
}

void distance_loss(Arena& arena, const Device& device) {
  const int64_t count = arena.size(100000);
  const Distance<float> distance{
      Function::huber, arena.array(count), arena.array(count), count, 0.5F, 3};
  float* loss = arena.array(1);
  float* d_x = arena.array(count);
  if (device.try_run(DistanceArgs<float>{distance, loss})) {
    device.try_run(DistanceGradientArgs<float>{distance, loss, d_x});
    return;
  }
  const auto term = [&](int64_t i) { return distance.loss(distance.x[i], distance.target[i]); };
  *loss = spec::lane_sum<float>(count, [&](float lane, int64_t i) { return lane + term(i); }) / 3;
  for (int64_t i = 0; i < count; ++i)
    d_x[i] = distance.gradient(*loss, distance.x[i], distance.target[i]);
}

// The norm of each of many gradients, and then Adam's step.
void many_parameters(Arena& arena, const Device& device) {
  const OptimizerSettings settings{.kind = Optimizer::adamw,
                                   .rate = {.constant = 0.01},
                                   .weight_decay = 0.1,
                                   .epsilon = 1e-8,
                                   .beta1 = 0.9,
                                   .beta2 = 0.99};
  const auto* gpu = dynamic_cast<const cuda::Backend*>(&device);
  std::vector<cuda::TensorEntry> gradients, parameters;
  for (int64_t left = arena.size(150); left > 0; --left) {
    const int64_t count = arena.size(arena.one_in(20) ? 50000 : 500);
    float* const tensors[] = {arena.array(count), arena.array(count), arena.array(count),
                              arena.array(count), arena.array(1),     arena.array(1)};
    const auto [x, g, mean, squares, steps, norm] = tensors;
    *steps = static_cast<float>(arena.size(1000));
    gradients.push_back({{norm, g}, count});
    parameters.push_back({{x, g, mean, squares, nullptr, steps}, count});
    if (gpu != nullptr) continue;
    composite::euclidean_norm<float>(device, composite::flat(g, count), 0b1, norm);
    const auto factors = spec::step_factors<float>(settings, *steps);
    for (int64_t i = 0; i < count; ++i) {
      float states[kMaxOptimizerStates] = {mean[i], squares[i]};
      x[i] = spec::optimizer_step(settings, factors, x[i], g[i], states);
      mean[i] = states[0];
      squares[i] = states[1];
    }
  }
  if (gpu == nullptr) return;
  constexpr Type kType = Type::float32;
  gpu->run_for_all(cuda::ListNorm{2, kType, kType}, gradients);
  gpu->run_for_all(cuda::OptimizerStep{settings, 2, {kType, kType, kType, kType}}, parameters);
}

constexpr Family kGpuFamilies[] = {
    {"aligned_matmul", aligned_matmul, 24},
    {"wide_convolution", wide_convolution, 36},
    {"far_convolution", far_convolution, 9},
    {"large_attention", large_attention, 12},
    {"huge_softmax", huge_softmax, 3},
    {"long_windows", long_windows, 6},
    {"many_maps", many_maps, 20},
    {"wide_recurrence", wide_recurrence, 8},
    {"long_norms", long_norms, 30},
    {"maxima_gradient", maxima_gradient, 40},
    {"distance_loss", distance_loss, 20},
    {"many_parameters", many_parameters, 12},
};

}  // namespace

std::span<const Family> gpu_families() { return kGpuFamilies; }

}  // namespace samebits::test

#include "cases.h"

#include <algorithm>
#include <cstdlib>

#include "composite/normalization.h"
#include "composite/recurrent.h"
#include "composite/reductions.h"
#include "composite/windows.h"
#include "spec/attention.h"
#include "spec/digest.h"
#include "spec/matmul.h"
#include "spec/optimizers.h"
#include "spec/scatter.h"
#include "spec/softmax.h"

namespace samebits::test {
namespace {

using enum Arena::Strides;
using Sizes = std::vector<int64_t>;

void run_map(Arena& arena, const Device& device, MapArgs args, int64_t most) {
  const auto rank = static_cast<int>(arena.between(0, 4));
  const Sizes sizes = arena.sizes(rank, arena.one_in(8) ? most : most / 50);
  const auto operand = [&](Arena::Strides strides) {
    Operand result;
    result.type = arena.one_in(8) ? static_cast<Type>(arena.between(0, 9)) : args.compute;
    result.layout = arena.layout(sizes, strides);
    result.data = arena.memory(result.type, result.layout);
    return result;
  };
  args.out = operand(distinct);
  for (int k = 0; k < arity(args.function); ++k) {
    args.in[k] = arena.one_in(5) ? Operand(arena.value()) : operand(any);
  }
  if (args.function != Function::identity && arena.one_in(5)) args.in[0] = args.out;
  device.run(args);
}

// Cases are drawn from fixed ranges of the table, so that a new function moves no golden digest.
Function function_between(Arena& arena, Function first, Function last) {
  return static_cast<Function>(arena.between(static_cast<int>(first), static_cast<int>(last)));
}

void map(Arena& arena, const Device& device) {
  const Function function = function_between(arena, Function::identity, Function::pow);
  const bool algebraic =
      function < Function::exp || (function >= Function::fmod && function < Function::sin);
  const bool wide = algebraic && arena.one_in(6);
  run_map(arena, device, {function, wide ? Type::float64 : Type::float32}, 150000);
}

void rare_map(Arena& arena, const Device& device) {
  const Function function =
      function_between(arena, Function::exp, Function::dirichlet_sample_gradient);
  const bool wide = function <= Function::pow || arena.one_in(2);
  run_map(arena, device, {function, wide ? Type::float64 : Type::float32}, 2000);
}

// Every function that is no plain arithmetic, on arguments of every size, and on whole numbers and
// their neighbours, where ranges end.
template <class T>
void function_ranges(Arena& arena, const Device& device) {
  constexpr int64_t kCount = 304;
  const int64_t spreads[] = {0, 3, 12, 60, sizeof(T) == 4 ? 140 : 1060};
  const int64_t spread = spreads[arena.between(0, 4)];
  const bool is_whole = arena.one_in(4);
  const auto values = [&] {
    T* x = arena.array<T>(kCount);
    for (int64_t i = 0; i < kCount; ++i) {
      const double nudge = spec::scaled(static_cast<double>(arena.word() >> 12), -75);
      const double value = is_whole ? spec::nearbyint(x[i] * 4.0) / 4 : x[i];
      const int64_t exponent = arena.between(-spread, spread);
      x[i] = static_cast<T>(spec::scaled(arena.one_in(2) ? value * (1 + nudge) : value, exponent));
    }
    return composite::flat(x, kCount);
  };
  MapArgs args{Function::exp, type_of<T>(), {}, {values(), values(), values(), values(), values()}};
  for (int row = static_cast<int>(Function::exp); row <= static_cast<int>(Function::lgamma);
       ++row) {
    args.function = static_cast<Function>(row);
    args.out = composite::flat(arena.array<T>(kCount), kCount);
    device.run(args);
  }
}

// Lines of several blocks, with few distinct values.
template <class T>
void long_extremes(Arena& arena, const Device& device) {
  const View<T> x = arena.tensor<T>({arena.size(3), arena.size(40000)}, adjacent_rows);
  const T scale = arena.one_in(2) ? 1 : 0;
  for (int64_t i = 0; i < x.layout.count(); ++i) {
    T& value = x.data[x.layout.offset(i)];
    value = spec::nearbyint(value) * scale;
  }
  device.run(ExtremeArgs<T>{arena.one_in(2), lines_of<const T>(x, 0b10), arena.array<T>(x.size(0)),
                            arena.one_in(2) ? arena.array<int64_t>(x.size(0)) : nullptr});
}

template <class T>
void copy(Arena& arena, const Device& device) {
  const auto rank = static_cast<int>(arena.between(1, 5));
  const Sizes sizes = arena.sizes(rank, 150000);
  const Input<T> from = arena.tensor<T>(sizes, any);
  composite::map(device, Function::identity, arena.tensor<T>(sizes), {from});
}

template <class T>
void reduce(Arena& arena, const Device& device) {
  const auto rank = static_cast<int>(arena.between(1, 4));
  const Sizes sizes = arena.sizes(rank, 200000);
  const auto dims = static_cast<uint32_t>(arena.between(1, (1 << rank) - 1));
  const Lines<const T> x = lines_of<const T>(arena.tensor<T>(sizes, any), dims);
  const Lines<const T> y = lines_of<const T>(arena.tensor<T>(sizes, any), dims);
  const int64_t lines = x.lines.count();
  device.run(SumArgs<T>{static_cast<Term>(arena.between(0, 4)), x, y,
                        arena.one_in(2) ? arena.array<T>(lines) : nullptr, arena.array<T>(lines)});
  device.run(ExtremeArgs<T>{arena.one_in(2), x, arena.array<T>(lines),
                            arena.one_in(2) ? arena.array<int64_t>(lines) : nullptr});
  device.run(ScanArgs<T>{arena.one_in(4), x, lines_of(arena.tensor<T>(sizes), dims)});
}

// Products, scans and variances of terms that are scaled towards the ends of the range.
template <class T>
void out_of_range(Arena& arena, const Device& device) {
  constexpr int64_t kMostExponent = sizeof(T) == 4 ? 127 : 1023;
  const Sizes sizes = arena.sizes(3, arena.one_in(4) ? 20000 : 600);
  const auto dims = static_cast<uint32_t>(arena.between(1, 7));
  const View<T> x = arena.tensor<T>(sizes);
  const int64_t exponents[] = {-kMostExponent + 4, -kMostExponent / 2, -3, 1, 2,
                               kMostExponent / 2,  kMostExponent - 3};
  const double scale = spec::scaled(1, exponents[arena.between(0, 6)]);
  const double centre = arena.one_in(4) ? 1e6 : 0;
  for (int64_t i = 0; i < x.layout.count(); ++i) {
    T& term = x.data[x.layout.offset(i)];
    term = static_cast<T>((term + centre) * scale);
  }
  const Lines<const T> terms = lines_of<const T>(x, dims);
  const int64_t lines = terms.lines.count();
  device.run(SumArgs<T>{Term::unbounded_factor, terms, terms, nullptr, arena.array<T>(lines)});
  for (const bool multiply : {false, true}) {
    device.run(ScanArgs<T>{multiply, terms, lines_of(arena.tensor<T>(sizes), dims), true});
  }
  const bool root = arena.one_in(2);
  T* means = arena.array<T>(lines);
  const auto freedom = static_cast<double>(terms.along.count() - 1);
  composite::variance<T>(device, x, dims, freedom, root, means, arena.array<T>(lines));
}

// More blocks than one block of totals holds.
void long_sum(Arena& arena, const Device& device) {
  const Input<float> x = arena.tensor({arena.between(2050, 2100), arena.between(2047, 2049)}, any);
  composite::sum(device, Term::value, x, 0b11, arena.array(1));
}

template <class S>
void multiply(Arena& arena, const Device& device, int64_t batch, int64_t m, int64_t n, int64_t k) {
  MatmulArgs<S> args{arena.tensor<S>({batch, m, k}, any), arena.tensor<S>({batch, k, n}, any),
                     arena.tensor<S>({batch, m, n})};
  if (arena.one_in(2)) args.bias = arena.tensor<S>({batch, m, n}, any);
  if (arena.one_in(3)) args.scale = arena.value();
  device.run(args);
}

template <class S>
void matmul(Arena& arena, const Device& device) {
  const int64_t batch = arena.one_in(3) ? arena.size(6) : 1;
  const Sizes s = arena.sizes(3, 400000 / batch);
  multiply<S>(arena, device, batch, s[0], s[1], arena.one_in(40) ? 0 : s[2]);
}

// Several blocks, panels and chains at once, or more than one level of chain totals.
template <class S>
void large_matmul(Arena& arena, const Device& device) {
  const bool deep = arena.one_in(3);
  const Sizes s{deep ? arena.size(8) : arena.between(30, 260),
                deep ? arena.size(20) : arena.between(60, 300),
                deep ? arena.between(4000, 70000) : arena.size(520)};
  multiply<S>(arena, device, 1, s[0], s[1], s[2]);
}

// Several bands or blocks of rows, mostly with whole panels, whole runs of steps and strides that
// alias in the cache.
template <class S>
void tall_matmul(Arena& arena, const Device& device) {
  const bool very = arena.one_in(3);
  const int64_t m = very ? arena.between(1000, 1200) : arena.between(49, 150);
  const int64_t panels = very ? 1 : arena.between(1, 4);
  const int64_t n = 64 * panels + arena.between(0, 1);
  const int64_t k = very || arena.one_in(2) ? 16 * arena.between(8, 20) : 256 * arena.between(1, 2);
  const auto matrix = [&](int64_t rows, int64_t columns) {
    const int64_t pitch = arena.one_in(4) ? 1024 : 1;
    const bool flipped = arena.one_in(2);
    const int64_t inner = flipped ? rows : columns;
    const Output<S> stored =
        arena.tensor<S>({1, flipped ? columns : rows, round_up(inner, pitch)}, contiguous)
            .narrow(2, 0, inner);
    return flipped ? stored.transpose(1, 2) : stored;
  };
  MatmulArgs<S> args{matrix(m, k), matrix(k, n), matrix(m, n)};
  if (arena.one_in(2)) args.bias = arena.tensor<S>({1, m, n}, any);
  device.run(args);
}

// A few rows or columns against many, or against a long depth.
template <class S>
void thin_matmul(Arena& arena, const Device& device) {
  const int64_t batch = arena.one_in(4) ? arena.size(3) : 1;
  const int64_t few = arena.size(4);
  const int64_t other = arena.one_in(3) ? arena.size(4) : arena.size(5000);
  const int64_t depth = arena.between(16, std::max<int64_t>(200000 / (batch * few * other), 16));
  const bool few_rows = arena.one_in(2);
  multiply<S>(arena, device, batch, few_rows ? few : other, few_rows ? other : few, depth);
}

template <class T>
void convolution(Arena& arena, const Device& device) {
  const bool depthwise = arena.one_in(5);
  const int64_t groups = depthwise ? arena.size(40) : arena.one_in(3) ? arena.size(3) : 1;
  const Sizes channels = depthwise ? Sizes{1, 1} : arena.sizes(2, 1000 / groups);
  const int64_t samples = arena.size(3);
  const auto axes = static_cast<int>(arena.between(1, 3));
  const Sizes taps = arena.sizes(axes, 12);
  const int64_t products = groups * channels[0] * channels[1] * samples * 12;
  const Sizes outputs = arena.sizes(axes, std::clamp<int64_t>(600000 / products, 4, 3000));
  ConvolutionShape shape{groups, {{1, 1, 1}}, {}, {{1, 1, 1}}};
  Sizes x{samples, groups * channels[0], 1, 1, 1};
  Sizes w{groups * channels[1], channels[0], 1, 1, 1};
  Sizes y{samples, groups * channels[1], 1, 1, 1};
  for (int i = 0, axis = kSpatialRank - axes; i < axes; ++i, ++axis) {
    shape.stride[axis] = arena.one_in(2) ? 1 : arena.size(3);
    shape.dilation[axis] = arena.one_in(2) ? 1 : arena.size(3);
    const int64_t reach = (outputs[i] - 1) * shape.stride[axis] +
                          (taps[i] - 1) * shape.dilation[axis] +
                          arena.between(1, shape.stride[axis]);
    shape.padding[axis] = arena.between(0, lesser(3, (reach - 1) / 2));
    x[2 + axis] = reach - 2 * shape.padding[axis];
    w[2 + axis] = taps[i];
    y[2 + axis] = outputs[i];
  }
  ConvolutionArgs<T> args{static_cast<ConvolutionPass>(arena.between(0, 2)), shape,
                          arena.tensor<T>(x), arena.tensor<T>(w), arena.tensor<T>(y)};
  if (args.pass != ConvolutionPass::weight_gradient && arena.one_in(2)) {
    args.bias = arena.array<T>(args.written().size(1));
  }
  device.run(args);
}

composite::Taps any_taps(Arena& arena, int64_t inputs) {
  const int64_t outputs = arena.size(2 * inputs);
  const int64_t kernel = arena.size(lesser(inputs, 5));
  switch (arena.between(0, 4)) {
    case 0: return composite::adaptive_taps(inputs, outputs);
    case 1: return composite::linear_taps({inputs, outputs, {}}, arena.one_in(2));
    case 2: return composite::nearest_taps({inputs, outputs, {}}, arena.one_in(2));
    case 3: return composite::padding_taps(inputs, kernel - 1, kernel / 2, arena.one_in(2));
    default:
      return composite::pool_taps(
          inputs, {kernel, arena.size(3), arena.between(0, kernel / 2), 1, arena.one_in(2)});
  }
}

template <class T>
void windows(Arena& arena, const Device& device) {
  const Sizes inputs = arena.sizes(5, 60000);
  Sizes outputs = inputs;
  composite::Averages pool;
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    pool.set_axis(axis, any_taps(arena, inputs[2 + axis]));
    outputs[2 + axis] = pool.windows[axis].outputs();
  }
  const Output<T> x = arena.tensor<T>(inputs);
  const Output<T> out = arena.tensor<T>(outputs);
  switch (arena.between(0, 4)) {
    case 0: return composite::window_sums(device, pool.windows, x, out);
    case 1: return composite::window_sums_gradient(device, pool.windows, out, x);
    case 2: return composite::window_averages(device, pool, x, out);
    case 3: return composite::window_averages_gradient(device, pool, out, x);
    default:
      composite::window_maxima(device, pool.windows, x, out,
                               static_cast<int64_t*>(arena.memory(Type::int64, out.layout)));
  }
}

template <class T>
void scatter(Arena& arena, const Device& device) {
  const Sizes s = arena.sizes(3, 200000);
  const int64_t width = arena.one_in(3) ? 1 : s[2];
  const int64_t destinations = arena.size(lesser(2 * s[1], 500));
  const auto index = arena.tensor<int64_t>({s[0], s[1]}, any);
  for (int64_t i = 0; i < index.layout.count(); ++i) {
    index.data[index.layout.offset(i)] = arena.between(-1, destinations - 1);
  }
  const auto lines = []<class Element>(const View<Element>& view) {
    return Lines<Element>{view.data, {view.layout[0]}, {view.layout[1]}};
  };
  device.run(ScatterArgs<T>{lines(arena.tensor<T>({s[0], destinations, width}, adjacent_rows)),
                            lines(Input<T>(arena.tensor<T>({s[0], s[1], width}, adjacent_rows))),
                            lines(View<const int64_t>(index)), width,
                            arena.one_in(3) ? arena.value() : 1});
}

template <class T>
void softmax(Arena& arena, const Device& device) {
  const Sizes s = arena.sizes(2, 60000);
  const int64_t count = s[0] * s[1];
  device.run(SoftmaxArgs<T>{arena.one_in(2), s[0], s[1], arena.array<T>(count),
                            arena.one_in(2) ? arena.array<T>(count) : nullptr,
                            arena.array<T>(count)});
}

struct Heads {
  int64_t samples, groups, heads;
};

// `lengths` are the numbers of queries and of keys.
void attend(Arena& arena, const Device& device, const Heads& counts, int64_t features,
            int64_t values, const Sizes& lengths) {
  const int64_t samples = counts.samples;
  const int64_t groups = counts.groups;
  const int64_t heads = counts.heads;
  const auto per_query = [&](int64_t width) {
    return arena.tensor({samples, heads, lengths[0], width}, adjacent_rows);
  };
  const auto per_key = [&](int64_t width) {
    return arena.tensor({samples, groups, lengths[1], width}, adjacent_rows);
  };
  const float keep = arena.one_in(3) ? 0.75F : 1;
  AttentionArgs<float> args{per_query(features),
                            per_key(features),
                            per_key(values),
                            {},
                            arena.one_in(2),
                            0.25F,
                            keep,
                            1 / keep,
                            arena.word(),
                            per_query(values),
                            per_query(2)};
  if (arena.one_in(2)) {
    const Output<float> bias = arena.tensor({samples, heads, lengths[0], lengths[1]}, any);
    for (int64_t i = 0; i < bias.layout.count(); ++i) {
      if (arena.one_in(5)) bias.data[bias.layout.offset(i)] = -kInfinity;
    }
    args.bias = bias;
  }
  device.run(args);
  device.run(AttentionGradientArgs<float>{
      args, per_query(values), per_query(features), per_key(features), per_key(values),
      arena.one_in(3) ? per_query(lengths[1]) : Output<float>()});
}

void attention(Arena& arena, const Device& device) {
  const int64_t samples = arena.size(2);
  const int64_t groups = arena.size(3);
  const int64_t heads = groups * arena.size(3);
  const int64_t features = arena.size(40);
  const int64_t values = arena.size(40);
  const Sizes lengths = arena.sizes(2, 500000 / (samples * heads * (features + values + 16)));
  attend(arena, device, {samples, groups, heads}, features, values, lengths);
}

// Blocks of queries that share several panels of keys or of features, or more than a chain of keys.
void blocked_attention(Arena& arena, const Device& device) {
  const bool wide = arena.one_in(2);
  const int64_t heads = arena.between(1, 2);
  const int64_t features = wide ? 16 * arena.between(4, 5) : arena.size(8);
  const int64_t values = wide ? arena.between(63, 66) : arena.size(8);
  const Sizes lengths{arena.between(49, wide ? 70 : 150),
                      wide ? arena.between(60, 80) : arena.between(250, 330)};
  attend(arena, device, {1, 1, heads}, features, values, lengths);
}

template <class T>
void recurrent(Arena& arena, const Device& device) {
  const int64_t units = arena.size(70);
  Sizes batch_sizes{arena.size(std::min<int64_t>(20, 400 / units))};
  int64_t rows = batch_sizes[0];
  for (int64_t steps = arena.size(5); steps > 1; --steps) {
    batch_sizes.push_back(arena.one_in(2) ? batch_sizes.back() : arena.size(batch_sizes.back()));
    rows += batch_sizes.back();
  }
  const auto matrix = [&](int64_t m, int64_t n) { return arena.tensor<T>({m, n}, contiguous); };
  const auto state = [&] {
    return composite::RecurrentState<T>{matrix(batch_sizes[0], units),
                                        matrix(batch_sizes[0], units)};
  };
  composite::RecurrentLayer<T> layer{arena.one_in(2), arena.one_in(2), batch_sizes, {}};
  const int64_t width = layer.gates() * units;
  layer.weight = matrix(width, units);
  const T* bias = arena.one_in(3) ? nullptr : arena.array<T>(width);
  const Input<T> gates = matrix(rows, width);
  const Output<T> out = matrix(rows, units);
  const Output<T> saved = matrix(rows, layer.saved_values() * units);
  composite::recur(device, layer, bias, gates, state(), out, saved);
  const Input<T> d_out = matrix(rows, units);
  composite::recur_backward(
      device, layer, saved, d_out,
      {state(), matrix(rows, width), matrix(width, units), arena.array<T>(width)});
}

template <class T>
void normalization(Arena& arena, const Device& device) {
  constexpr uint32_t kDims[][2] = {{0b1101, 0b1101}, {0b1100, 0b0011}, {0b1100, 0b1001}};
  const uint32_t* dims = kDims[arena.between(0, 2)];
  const Sizes sizes = arena.sizes(4, 100000);
  const Input<T> x = arena.tensor<T>(sizes);
  const int64_t statistics = x.layout.subset(~dims[0]).count();
  const int64_t parameters = x.layout.subset(~dims[1]).count();
  const auto optional = [&](int64_t count) {
    return arena.one_in(4) ? nullptr : arena.array<T>(count);
  };
  const Norm<T> norm{x,
                     dims[0],
                     dims[1],
                     optional(parameters),
                     arena.array<T>(statistics),
                     arena.array<T>(statistics)};
  composite::measure(device, norm, 1e-5, {optional(statistics), optional(statistics), 0.1});
  const T* bias = optional(parameters);
  composite::normalize(device, norm, bias, arena.tensor<T>(sizes));
  const Input<T> d_out = arena.tensor<T>(sizes, any);
  const bool measured = dims[0] != dims[1] || !arena.one_in(4);
  composite::norm_gradients(device, norm, measured, d_out,
                            {arena.one_in(5) ? Output<T>() : arena.tensor<T>(sizes),
                             optional(parameters), optional(parameters)});
}

// The shapes that a backend may take in one kernel, some with several blocks of rows or of columns.
template <class T>
void layer_norm(Arena& arena, const Device& device) {
  Sizes sizes = arena.sizes(2, 20000);
  if (arena.one_in(4)) sizes = {arena.between(2040, 4200), arena.size(20)};
  if (arena.one_in(8)) sizes = {arena.size(8), arena.between(2040, 4200)};
  const auto matrix = [&] {
    return arena.tensor<T>(sizes, arena.one_in(8) ? distinct : contiguous);
  };
  const auto optional = [&] { return arena.one_in(4) ? nullptr : arena.array<T>(sizes[1]); };
  const Norm<T> norm{
      matrix(), 0b10, 0b01, optional(), arena.array<T>(sizes[0]), arena.array<T>(sizes[0])};
  const T* bias = optional();
  composite::measure_and_normalize(device, norm, 1e-5, {}, bias, matrix());
  const Input<T> d_out = matrix();
  composite::norm_gradients(device, norm, true, d_out,
                            {arena.one_in(5) ? Output<T>() : matrix(), optional(), optional()});
}

template <class T>
void optimizer(Arena& arena, const Device& device) {
  const auto scalar = [&](float value) { return &(*arena.array(1) = value); };
  const OptimizerSettings settings{
      .kind = static_cast<Optimizer>(arena.between(0, 3)),
      .rate = {.constant = 0.01},
      .weight_decay = arena.one_in(2) ? 0.1 : 0,
      .maximize = arena.one_in(4),
      .epsilon = 1e-8,
      .beta1 = 0.9,
      .beta2 = 0.99,
      .amsgrad = arena.one_in(2),
      .momentum = arena.one_in(4) ? 0 : 0.9,
      .dampening = 0.2,
      .nesterov = arena.one_in(2),
      .first_step = arena.one_in(4),
      .rate_decay = 0.05,
      .grad_scale = arena.one_in(2) ? scalar(3) : nullptr,
      .found_inf = arena.one_in(2) ? scalar(arena.one_in(3) ? 1 : 0) : nullptr};
  const int64_t count = arena.size(20000);
  const auto values = [&] { return arena.array<T>(count); };
  device.run(OptimizerArgs<T>{settings,
                              count,
                              values(),
                              values(),
                              kMaxOptimizerStates,
                              {values(), values(), values()},
                              scalar(static_cast<float>(arena.size(1000)))});
}

void random(Arena& arena, const Device& device) {
  const auto distribution = static_cast<Distribution>(arena.between(0, 2));
  const int64_t count = arena.size(40000);
  const Type type = distribution == Distribution::bernoulli ? Type::uint8 : Type::float32;
  device.run(RandomArgs{distribution, arena.word(), count, arena.memory(type, {{count, 1}}), 0.3F});
}

void digest(Arena& arena, const Device& device) {
  const Type type = arena.one_in(2) ? Type::float32 : static_cast<Type>(arena.between(0, 9));
  const auto rank = static_cast<int>(arena.between(0, 4));
  const Sizes sizes = arena.sizes(rank, 100000);
  const Layout layout = arena.layout(sizes, any);
  device.run(DigestArgs{arena.memory(type, layout), layout, bytes_of(type), infinity_bits(type),
                        reinterpret_cast<uint64_t*>(arena.array<int64_t>(1))});
}

constexpr Family kFamilies[] = {
    {"map", map, 1500},
    {"rare_map", rare_map, 400},
    {"copy", copy<float>, 100},
    {"reduce", reduce<float>, 150},
    {"reduce_float64", reduce<double>, 20},
    {"range", out_of_range<float>, 100},
    {"range_float64", out_of_range<double>, 40},
    {"long_sum", long_sum, 2},
    {"matmul", matmul<float>, 200},
    {"large_matmul", large_matmul<float>, 20},
    {"tall_matmul", tall_matmul<float>, 16},
    {"thin_matmul", thin_matmul<float>, 120},
    {"convolution", convolution<float>, 400},
    {"windows", windows<float>, 150},
    {"scatter", scatter<float>, 100},
    {"softmax", softmax<float>, 100},
    {"attention", attention, 150},
    {"blocked_attention", blocked_attention, 12},
    {"recurrent", recurrent<float>, 60},
    {"normalization", normalization<float>, 100},
    {"layer_norm", layer_norm<float>, 60},
    {"random", random, 40},
    {"digest", digest, 150},
    {"copy_float64", copy<double>, 30},
    {"matmul_float64", matmul<double>, 100},
    {"large_matmul_float64", large_matmul<double>, 8},
    {"tall_matmul_float64", tall_matmul<double>, 8},
    {"thin_matmul_float64", thin_matmul<double>, 60},
    {"convolution_float64", convolution<double>, 120},
    {"windows_float64", windows<double>, 50},
    {"scatter_float64", scatter<double>, 40},
    {"softmax_float64", softmax<double>, 30},
    {"recurrent_float64", recurrent<double>, 15},
    {"normalization_float64", normalization<double>, 25},
    {"layer_norm_float64", layer_norm<double>, 20},
    {"matmul_float16", matmul<Float16>, 50},
    {"tall_matmul_float16", tall_matmul<Float16>, 3},
    {"thin_matmul_float16", thin_matmul<Float16>, 40},
    {"matmul_bfloat16", matmul<BFloat16>, 50},
    {"tall_matmul_bfloat16", tall_matmul<BFloat16>, 3},
    {"thin_matmul_bfloat16", thin_matmul<BFloat16>, 40},
    {"optimizer", optimizer<float>, 60},
    {"optimizer_float64", optimizer<double>, 30},
    {"function_ranges", function_ranges<float>, 60},
    {"function_ranges_float64", function_ranges<double>, 60},
    {"long_extremes", long_extremes<float>, 60},
    {"long_extremes_float64", long_extremes<double>, 20},
};

}  // namespace

std::span<const Family> families() { return kFamilies; }

int scaled(int cases) {
  const char* percent = std::getenv("SAMEBITS_TEST_PERCENT");
  return percent == nullptr ? cases : static_cast<int>(ceil_div(cases * std::stoll(percent), 100));
}

}  // namespace samebits::test

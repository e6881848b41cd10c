// Maps, copies, optimizers, draws and digests.
#include "cases.h"
#include "composite/pointwise.h"
#include "composite/samples.h"
#include "spec/digest.h"
#include "spec/optimizers.h"

namespace samebits::test {
namespace {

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
template <class T, Function kFirst = Function::exp, Function kLast = Function::lgamma>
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
  for (int row = static_cast<int>(kFirst); row <= static_cast<int>(kLast); ++row) {
    args.function = static_cast<Function>(row);
    args.out = composite::flat(arena.array<T>(kCount), kCount);
    device.run(args);
  }
}

void bessel_functions(Arena& arena, const Device& device) {
  const Function function =
      function_between(arena, Function::bessel_j, Function::orthogonal_polynomial);
  const int64_t count = arena.size(300);
  const View<double> x = composite::flat(arena.array<double>(count), count);
  composite::map(device, Function::multiply, x, {x, arena.one_in(2) ? 0.5 : 12});
  const Operand order(
      static_cast<double>(arena.between(0, function == Function::orthogonal_polynomial ? 99 : 1)));
  const Operand family(static_cast<double>(arena.between(0, 11)));
  device.run(MapArgs{function, Type::float64, x, {x, order, family}});
}

template <class T>
void copy(Arena& arena, const Device& device) {
  const auto rank = static_cast<int>(arena.between(1, 5));
  const Sizes sizes = arena.sizes(rank, 150000);
  const Input<T> from = arena.tensor<T>(sizes, any);
  composite::map(device, Function::identity, arena.tensor<T>(sizes), {from});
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

void samples(Arena& arena, const Device& device) {
  const auto sampler = static_cast<Sampler>(arena.between(0, 1));
  const int64_t count = arena.size(3000);
  double* shapes = arena.array<double>(count);
  const double least = arena.one_in(2) ? 1 : -0.01;
  for (int64_t i = 0; i < count; ++i) shapes[i] = spec::abs(shapes[i]) + least;
  composite::sample(device, {sampler, arena.word(), count, arena.array<double>(count), shapes});
}

}  // namespace

std::vector<Family> pointwise_families() {
  return {
      {"map", map, 1500},
      {"rare_map", rare_map, 400},
      {"function_ranges", function_ranges<float>, 60},
      {"function_ranges_float64", function_ranges<double>, 60},
      {"digamma_ranges", function_ranges<double, Function::digamma, Function::digamma>, 40},
      {"rare_function_ranges", function_ranges<float, Function::bessel_i, Function::ldexp>, 40},
      {"rare_function_ranges_float64", function_ranges<double, Function::bessel_i, Function::ldexp>,
       40},
      {"copy", copy<float>, 100},
      {"copy_float64", copy<double>, 30},
      {"optimizer", optimizer<float>, 60},
      {"optimizer_float64", optimizer<double>, 30},
      {"random", random, 40},
      {"digest", digest, 150},
      {"bessel_functions", bessel_functions, 200},
      {"samples", samples, 30},
  };
}

}  // namespace samebits::test

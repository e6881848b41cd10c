// Softmax and norms.
#include "cases.h"
#include "composite/normalization.h"
#include "composite/softmax.h"

namespace samebits::test {
namespace {

template <class T>
void softmax(Arena& arena, const Device& device) {
  const Sizes s = arena.sizes(2, 60000);
  const int64_t count = s[0] * s[1];
  device.run(SoftmaxArgs<T>{arena.one_in(2), s[0], s[1], arena.array<T>(count),
                            arena.one_in(2) ? arena.array<T>(count) : nullptr,
                            arena.array<T>(count)});
}

template <class S>
void any_softmax(Arena& arena, const Device& device) {
  const Sizes s = arena.sizes(3, 20000);
  const int64_t columns = arena.one_in(3) ? 1 : s[2];
  const int64_t count = s[0] * s[1] * columns;
  const SoftmaxArgs<S> args{arena.one_in(2),
                            s[0],
                            s[1],
                            arena.array<S>(count),
                            arena.one_in(2) ? arena.array<S>(count) : nullptr,
                            arena.array<S>(count)};
  composite::softmax(device, args, columns);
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
template <class S>
void layer_norm(Arena& arena, const Device& device) {
  using T = Compute<S>;
  Sizes sizes = arena.sizes(2, 20000);
  if (arena.one_in(4)) sizes = {arena.between(2040, 4200), arena.size(20)};
  if (arena.one_in(8)) sizes = {arena.size(8), arena.between(2040, 4200)};
  const auto matrix = [&] {
    return arena.tensor<S>(sizes, arena.one_in(8) ? distinct : contiguous);
  };
  const auto optional = [&] { return arena.one_in(4) ? nullptr : arena.array<T>(sizes[1]); };
  const Norm<S> norm{
      matrix(), 0b10, 0b01, optional(), arena.array<T>(sizes[0]), arena.array<T>(sizes[0])};
  const T* bias = optional();
  composite::measure_and_normalize(device, norm, 1e-5, {}, bias, matrix());
  const Input<S> d_out = matrix();
  composite::norm_gradients(device, norm, true, d_out,
                            {arena.one_in(5) ? Output<S>() : matrix(), optional(), optional()});
}

template <class T>
void batch_norm(Arena& arena, const Device& device) {
  const Sizes sizes{arena.size(5), arena.one_in(2) ? 6 : arena.size(20), arena.between(16, 900)};
  const auto planes = [&] { return arena.tensor<T>(sizes, adjacent_rows); };
  const auto optional = [&] { return arena.one_in(4) ? nullptr : arena.array<T>(sizes[1]); };
  const Norm<T> norm{
      planes(), 0b101, 0b101, optional(), arena.array<T>(sizes[1]), arena.array<T>(sizes[1])};
  const typename Norm<T>::Running running{optional(), optional(), 0.1};
  const T* bias = optional();
  composite::measure_and_normalize(device, norm, 1e-5, running, bias, planes());
  const Input<T> d_out = planes();
  composite::norm_gradients(device, norm, true, d_out, {planes(), optional(), optional()});
}

}  // namespace

std::vector<Family> normalization_families() {
  return {
      {"softmax", softmax<float>, 100},
      {"softmax_float64", softmax<double>, 30},
      {"normalization", normalization<float>, 100},
      {"normalization_float64", normalization<double>, 25},
      {"layer_norm", layer_norm<float>, 60},
      {"layer_norm_float64", layer_norm<double>, 20},
      {"layer_norm_bfloat16", layer_norm<BFloat16>, 20},
      {"batch_norm", batch_norm<float>, 40},
      {"batch_norm_float64", batch_norm<double>, 12},
      {"column_softmax", any_softmax<float>, 60},
      {"column_softmax_float64", any_softmax<double>, 30},
      {"softmax_float16", any_softmax<Float16>, 20},
  };
}

}  // namespace samebits::test

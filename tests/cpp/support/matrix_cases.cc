// Products and factorisations.
#include <algorithm>

#include "cases.h"
#include "composite/factorizations.h"
#include "spec/matmul.h"

namespace samebits::test {
namespace {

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
void small_matmul(Arena& arena, const Device& device) {
  const Sizes s{arena.size(40), arena.size(20), arena.size(16), arena.size(32)};
  MatmulArgs<T> args{arena.tensor<T>({s[0], s[1], s[2]}, any),
                     arena.tensor<T>({s[0], s[2], s[3]}, adjacent_rows),
                     arena.tensor<T>({s[0], s[1], s[3]}, adjacent_rows)};
  if (arena.one_in(2)) args.bias = arena.tensor<T>({s[0], s[1], s[3]}, adjacent_rows);
  if (arena.one_in(3)) args.scale = arena.value();
  device.run(args);
}

// Any number of chains beyond whole vectors of them.
void dot(Arena& arena, const Device& device) {
  const int64_t depth = 256 * arena.between(2, 22) + arena.between(-1, 2) * arena.size(127);
  device.run(MatmulArgs<float>{arena.tensor({1, 1, depth}, contiguous),
                               arena.tensor({1, 1, depth}, contiguous).transpose(1, 2),
                               arena.tensor({1, 1, 1})});
}

// Rows of weights against a few inputs, with whole chains in pairs.
void decoding(Arena& arena, const Device& device) {
  const Sizes s{arena.size(4), arena.between(8, 40), 2 * arena.between(256, 700)};
  device.run(
      MatmulArgs<BFloat16>{arena.tensor<BFloat16>({1, s[0], s[2]}, contiguous),
                           arena.tensor<BFloat16>({1, s[1], s[2]}, contiguous).transpose(1, 2),
                           arena.tensor<BFloat16>({1, s[0], s[1]})});
}

Sizes factorization_sizes(Arena& arena) {
  const int64_t batch = arena.size(2);
  if (arena.one_in(4)) return {batch, arena.between(250, 530), arena.size(12)};
  return {batch, arena.between(1, 80), arena.between(1, 70)};
}

Matrices by_columns(Arena& arena, int64_t batch, int64_t rows, int64_t columns) {
  return arena.tensor<double>({batch, columns, rows}, contiguous).transpose(1, 2);
}

void reflections(Arena& arena, const Device& device) {
  const Sizes s = factorization_sizes(arena);
  const Matrices a = by_columns(arena, s[0], s[1], s[2]);
  const View<double> tau = arena.tensor<double>({s[0], lesser(s[1], s[2])});
  composite::reflect(device, {Reflection::factor, a, tau, a});
  const auto reflection = static_cast<Reflection>(arena.between(1, 3));
  const Matrices x = by_columns(arena, s[0], s[1], arena.size(lesser(s[1], 40)));
  for (int64_t i = 0; reflection == Reflection::accumulate && i < x.layout.count(); ++i) {
    x.data[i] = i % s[1] == i / s[1] % x.size(2) ? 1 : 0;
  }
  composite::reflect(device, {reflection, a, tau, x});
}

void lu(Arena& arena, const Device& device) {
  const Sizes s = factorization_sizes(arena);
  const Matrices a = arena.tensor<double>(s, contiguous);
  const int64_t zeros = arena.between(0, 3 * s[2]);
  for (int64_t row = 0; zeros < s[2] && row < s[1]; ++row) a(0, row, zeros) = 0;
  int32_t* info = arena.array<int32_t>(s[0]);
  std::fill_n(info, s[0], 0);
  composite::factor_lu(device, {a, arena.tensor<int32_t>({s[0], lesser(s[1], s[2])}), info});
}

void jacobi(Arena& arena, const Device& device) {
  const Sizes s = factorization_sizes(arena);
  JacobiRound round{{by_columns(arena, s[0], s[1], s[2]), by_columns(arena, s[0], s[2], s[2])}};
  round.has_turned = arena.array<int32_t>(s[0] * round.pairs());
  round.round = arena.between(0, round.rounds() - 1);
  composite::play(device, round);
}

}  // namespace

std::vector<Family> matrix_families() {
  return {
      {"matmul", matmul<float>, 200},
      {"matmul_float64", matmul<double>, 100},
      {"matmul_float16", matmul<Float16>, 50},
      {"matmul_bfloat16", matmul<BFloat16>, 50},
      {"large_matmul", large_matmul<float>, 20},
      {"large_matmul_float64", large_matmul<double>, 8},
      {"tall_matmul", tall_matmul<float>, 16},
      {"tall_matmul_float64", tall_matmul<double>, 8},
      {"tall_matmul_float16", tall_matmul<Float16>, 3},
      {"tall_matmul_bfloat16", tall_matmul<BFloat16>, 3},
      {"thin_matmul", thin_matmul<float>, 120},
      {"thin_matmul_float64", thin_matmul<double>, 60},
      {"thin_matmul_float16", thin_matmul<Float16>, 40},
      {"thin_matmul_bfloat16", thin_matmul<BFloat16>, 40},
      {"small_matmul", small_matmul<float>, 60},
      {"small_matmul_float64", small_matmul<double>, 20},
      {"dot", dot, 100},
      {"decoding", decoding, 10},
      {"reflections", reflections, 24},
      {"lu", lu, 24},
      {"jacobi", jacobi, 40},
  };
}

}  // namespace samebits::test

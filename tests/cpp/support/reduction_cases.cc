// Sums, extremes, scans, scatters and Fourier transforms.
#include "cases.h"
#include "composite/fourier.h"
#include "composite/reductions.h"
#include "spec/scatter.h"

namespace samebits::test {
namespace {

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

template <class S>
void narrow_sum(Arena& arena, const Device& device) {
  const Sizes sizes = arena.sizes(3, 100000);
  const auto dims = static_cast<uint32_t>(arena.between(1, 7));
  const Lines<const S> x = lines_of<const S>(arena.tensor<S>(sizes, any), dims);
  const Lines<const S> y = lines_of<const S>(arena.tensor<S>(sizes, any), dims);
  device.run(SumArgs<S>{static_cast<Term>(arena.between(0, 3)), x, y, nullptr,
                        arena.array(x.lines.count())});
}

template <class T>
void fourier(Arena& arena, const Device& device) {
  const auto kind = static_cast<FourierKind>(arena.between(0, 3));
  const int64_t length = arena.size(300);
  const int64_t count = arena.size(40);
  const auto lines = [&](bool is_real, bool is_half) {
    const View<T> view =
        arena.tensor<T>({count, is_half ? length / 2 + 1 : length, is_real ? 1 : 2}, adjacent_rows);
    return Lines<T>{view.data, {view.layout[0]}, {view.layout[1]}};
  };
  const Lines<T> x = lines(kind == FourierKind::from_real, kind == FourierKind::to_real);
  const Lines<T> out =
      lines(kind == FourierKind::to_real, kind == FourierKind::from_real && arena.one_in(2));
  composite::transform<T>(device, {kind, length, {x.data, x.lines, x.along}, out, 0.3}, 5);
}

}  // namespace

std::vector<Family> reduction_families() {
  return {
      {"long_extremes", long_extremes<float>, 60},
      {"long_extremes_float64", long_extremes<double>, 20},
      {"reduce", reduce<float>, 150},
      {"reduce_float64", reduce<double>, 20},
      {"range", out_of_range<float>, 100},
      {"range_float64", out_of_range<double>, 40},
      {"long_sum", long_sum, 2},
      {"scatter", scatter<float>, 100},
      {"scatter_float64", scatter<double>, 40},
      {"sum_float16", narrow_sum<Float16>, 30},
      {"sum_bfloat16", narrow_sum<BFloat16>, 30},
      {"fourier", fourier<float>, 80},
      {"fourier_float64", fourier<double>, 40},
  };
}

}  // namespace samebits::test

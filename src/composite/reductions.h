// Reductions over the dimensions in a bit mask. Each result has one element for each line, in
// row-major order, and the type that its terms are computed in.
#pragma once

#include <optional>

#include "composite/pointwise.h"
#include "spec/for_each.h"
#include "spec/variance.h"

namespace samebits::composite {

template <class S>
void sum(const Device& device, Term term, const View<const S>& x, uint32_t dims, Compute<S>* out,
         const Compute<S>* centre = nullptr) {
  const Lines<const S> lines = lines_of(x, dims);
  device.run(SumArgs<S>{term, lines, lines, centre, out});
}

// The sum of (x - centre) * y.
template <class T>
void sum_products(const Device& device, const View<const T>& x, const View<const T>& y,
                  uint32_t dims, T* out, const T* centre = nullptr) {
  device.run(SumArgs<T>{Term::product, lines_of(x, dims), lines_of(y, dims), centre, out});
}

template <class S, class T = Compute<S>>
void mean(const Device& device, const View<const S>& x, uint32_t dims, T* out) {
  const Lines<const S> lines = lines_of(x, dims);
  const SumArgs<S> args{Term::value, lines, lines, nullptr, out};
  const auto count = static_cast<double>(lines.along.count());
  if (device.try_run(ScaledSumArgs<S>{args, static_cast<T>(count), false})) return;
  device.run(args);
  const View<T> sums = flat(out, lines.lines.count());
  map(device, Function::divide, sums, {sums, count});
}

template <class S, class T = Compute<S>>
void euclidean_norm(const Device& device, const View<const S>& x, uint32_t dims, T* out) {
  const Lines<const S> lines = lines_of(x, dims);
  const SumArgs<S> args{Term::square, lines, lines, nullptr, out};
  if (device.try_run(ScaledSumArgs<S>{args, 1, true})) return;
  device.run(args);
  const View<T> sums = flat(out, lines.lines.count());
  map(device, Function::sqrt, sums, {sums});
}

// The mean, and in a second pass the sum of squared deviations from it.
template <class T>
void moments(const Device& device, const View<const T>& x, uint32_t dims, T* means, T* squares) {
  mean(device, x, dims, means);
  sum(device, Term::square, x, dims, squares, static_cast<const T*>(means));
}

// The squared deviations over `freedom`, or the square root of that.
template <class T>
void variance(const Device& device, const View<const T>& x, uint32_t dims, double freedom,
              bool root, T* means, T* out) {
  moments(device, x, dims, means, out);
  SpreadOfLines<T> spread{lines_of(x, dims), x.layout.subset(dims).count(), means, out};
  const int64_t lines = spread.x.lines.count();
  std::optional<Scratch<Moments>> blocks;
  if (spread.blocks_in_line() > 1) {
    spread.blocks = blocks.emplace(device, lines * spread.blocks_in_line()).data;
    for_each(device, lines * spread.blocks_in_line(), 32, MeasureBlocks<T>{spread});
  }
  for_each(device, lines, 32, FinishVariance<T>{spread, freedom, root});
}

}  // namespace samebits::composite

// A float64 matrix stored by columns, and what spectra.cc does to it: reflections, and rotations
// that are gathered and then applied a strip of rows at a time.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "cpu/buffer.h"
#include "cpu/kernels.h"

namespace samebits::cpu {

// Starts as zeros. Each column is padded to whole strips.
class Columns {
 public:
  Columns(int64_t rows, int64_t columns)
      : pitch_(round_up(rows, kMaxStripColumns) + kLineElements<double>),
        memory_(allocate<double>(pitch_ * columns)) {
    std::fill_n(memory_.get(), pitch_ * columns, 0.0);
  }

  double* operator[](int64_t column) const { return memory_.get() + column * pitch_; }
  int64_t pitch() const { return pitch_; }
  Matrices matrix(int64_t rows, int64_t columns) const {
    return {memory_.get(), {{1, 0}, {rows, 1}, {columns, pitch_}}};
  }

 private:
  int64_t pitch_;
  Buffer<double> memory_;
};

// The lane sums of blocks of 2,048 products, added in order.
inline double dot(const Machine& machine, const double* x, const double* y, int64_t count) {
  double sum = 0;
  for (int64_t first = 0; first < count; first += kSumBlock) {
    const int64_t terms = lesser(kSumBlock, count - first);
    const auto step = [&](double lane, int64_t i) {
      return spec::fma(x[first + i], y[first + i], lane);
    };
    sum += machine.simd == nullptr ? spec::lane_sum<double>(terms, step)
                                   : machine.simd->loops<double>().sum_block(
                                         Term::product, x + first, y + first, 0, terms);
  }
  return sum;
}

// y[i] = fma(factor, x[i], y[i])
inline void add_multiple(const Machine& machine, double factor, const double* x, double* y,
                         int64_t count) {
  if (machine.simd != nullptr) return machine.simd->matrices.add_multiple(factor, x, y, count);
  for (int64_t i = 0; i < count; ++i) y[i] = spec::fma(factor, x[i], y[i]);
}

// I - tau v v^T, on the elements from `first` on.
struct Householder {
  const double* v;
  int64_t first, count;
  double tau;

  // The one that leaves x with only its element `first`, which it returns in `head`. It keeps v in
  // x's place. The elements must be scaled so that a tail this short counts for nothing.
  static Householder of(const Machine& machine, double* x, int64_t first, int64_t end,
                        double& head) {
    double* v = x + first;
    const int64_t count = end - first;
    const double old = head = std::exchange(v[0], 1);
    const double tail = dot(machine, v + 1, v + 1, count - 1);
    if (tail < 0x1p-900) return {v, first, count, 0};
    head = -std::copysign(std::sqrt(old * old + tail), old);
    const double scale = 1 / (old - head);
    for (int64_t i = 1; i < count; ++i) v[i] *= scale;
    return {v, first, count, (head - old) / head};
  }

  void reflect(const Machine& machine, double* y) const {
    add_multiple(machine, -tau * dot(machine, v, y + first, count), v, y + first, count);
  }
};

// x = H_0 H_1 ... x, for reflections that each start one element further on. A block of them is
// I - W V^T, where column j of W is tau_j H_0 ... H_(j-1) v_j, and so takes two GEMMs.
inline void reflect_all(const Machine& machine, std::span<const Householder> reflections,
                        const Matrices& x) {
  constexpr int64_t kBlock = 32;
  const int64_t rows = x.size(1);
  const int64_t most = lesser(kBlock, std::ssize(reflections));
  const Columns v(rows, most), w(rows, most), overlaps(most, x.size(2));
  for (int64_t end = std::ssize(reflections), first = 0; end > 0; end = first) {
    first = (end - 1) / kBlock * kBlock;
    const int64_t count = end - first;
    parallel_tasks(machine.pool, count, count * rows / 2, [&](int64_t j) {
      const Householder& h = reflections[first + j];
      std::copy_n(h.v, h.count, std::fill_n(v[j], h.first, 0.0));
      std::transform(v[j], v[j] + rows, w[j], [&](double element) { return h.tau * element; });
      for (int64_t i = j - 1; i >= 0; --i) reflections[first + i].reflect(machine, w[j]);
    });
    const int64_t top = reflections[first].first;
    const auto below = [&](const Matrices& all) { return all.narrow(1, top, rows - top); };
    const Matrices products = overlaps.matrix(count, x.size(2));
    run(machine,
        MatmulArgs<double>{below(v.matrix(rows, count)).transpose(1, 2), below(x), products});
    run(machine,
        MatmulArgs<double>{below(w.matrix(rows, count)), products, below(x), below(x), -1});
  }
}

// The product of the QR iteration's rotations. One of order 0 ignores them.
class TurnProduct {
 public:
  TurnProduct(const Machine& machine, int64_t order)
      : machine_(machine), order_(order), product_(order, order) {
    for (int64_t i = 0; i < order; ++i) product_[i][i] = 1;
  }

  void operator()(int64_t k, const Givens& turn) {
    if (order_ == 0) return;
    if (sweeps_.empty() || k != sweeps_.back().first + sweeps_.back().count) {
      if (turns_.size() > kMostTurns) apply();
      sweeps_.push_back({k, 0});
    }
    turns_.push_back(turn);
    ++sweeps_.back().count;
  }

  const Columns& finish() {
    apply();
    return product_;
  }

 private:
  struct Sweep {
    int64_t first, count;
  };
  static constexpr std::size_t kMostTurns = 1 << 14;  // that stay in the L2 cache

  void apply() {
    const int64_t rows = machine_.simd == nullptr ? 1 : machine_.simd->matrices.strip_columns;
    const int64_t pitch = product_.pitch();
    parallel_each(machine_.pool, ceil_div(order_, rows), 8 * std::ssize(turns_),
                  [&](int64_t strip) {
                    const Givens* turns = turns_.data();
                    for (const auto& [first, count] : sweeps_) {
                      double* x = product_[first] + strip * rows;
                      if (machine_.simd != nullptr) {
                        machine_.simd->matrices.turn_strip(turns, count, x, pitch);
                      } else {
                        for (int64_t i = 0; i < count; ++i)
                          turns[i].turn(x[i * pitch], x[(i + 1) * pitch]);
                      }
                      turns += count;
                    }
                  });
    sweeps_.clear();
    turns_.clear();
  }

  const Machine& machine_;
  int64_t order_;
  Columns product_;
  std::vector<Sweep> sweeps_;
  std::vector<Givens> turns_;
};

}  // namespace samebits::cpu

// eigh and svd under numerics 2, and their definition. Reflections make the matrix tridiagonal or
// bidiagonal, and the QR iteration (spec/implicit_qr.h) makes that diagonal. The vectors are the
// product of the iteration's rotations, reflected back.
//
// A step's update of the later columns waits for the next step's pass over them, so that each step
// reads them once. Threads share those columns.
#include "spec/spectra.h"

#include <numeric>

#include "cpu/columns.h"

namespace samebits::cpu {
namespace {

// One matrix, scaled by a power of two so that its largest element is near 1.
class Spectrum {
 public:
  Spectrum(const Machine& machine, const Spectra& args, int64_t m, bool symmetric)
      : machine_(machine),
        args_(args),
        m_(m),
        rows_(args.a.size(1)),
        order_(args.a.size(2)),
        a_(rows_, order_),
        d_(order_),
        e_(order_ - 1) {
    for (int64_t j = 0; j < order_; ++j) {
      for (int64_t i = 0; i < rows_; ++i) {
        a_[j][i] = symmetric && i < j ? a_[i][j] : args.a(m, i, j);
      }
    }
  }

  SpectrumStatus find_eigenvalues(const Matrices& vectors) {
    if (!scale()) return SpectrumStatus::not_finite;
    const std::vector<Householder> reflections = tridiagonalize();
    TurnProduct turns(machine_, vectors.data == nullptr ? 0 : order_);
    if (!spec::diagonalize_tridiagonal({d_, e_}, turns) || !is_resolved()) {
      return SpectrumStatus::needs_jacobi;
    }
    write_vectors(turns.finish(), write_values(std::less<>()), reflections, vectors);
    return SpectrumStatus::solved;
  }

  SpectrumStatus find_singular_values(const Matrices& left, const Matrices& right) {
    if (!scale()) return SpectrumStatus::not_finite;
    const Columns row_vectors(order_, order_);
    const auto [of_columns, of_rows] = bidiagonalize(row_vectors);
    const int64_t size = left.data == nullptr ? 0 : order_;
    TurnProduct left_turns(machine_, size);
    TurnProduct right_turns(machine_, size);
    if (!spec::diagonalize_bidiagonal({d_, e_}, left_turns, right_turns) || !is_resolved()) {
      return SpectrumStatus::needs_jacobi;
    }
    const Columns& v = right_turns.finish();
    for (int64_t j = 0; j < order_; ++j) {
      if (d_[j] < 0 && size > 0) std::transform(v[j], v[j] + size, v[j], std::negate<>());
      d_[j] = std::abs(d_[j]);
    }
    const std::vector<int64_t> sorted = write_values(std::greater<>());
    write_vectors(left_turns.finish(), sorted, of_columns, left);
    write_vectors(v, sorted, of_rows, right);
    return SpectrumStatus::solved;
  }

 private:
  // Returns false for a matrix that is not finite.
  bool scale() {
    std::vector<double> lines(rows_ + order_);  // the largest size in each row and column
    bool is_finite = true;
    for (int64_t j = 0; j < order_; ++j) {
      double largest = 0;
      for (int64_t i = 0; i < rows_; ++i) {
        const double size = std::abs(a_[j][i]);
        is_finite = is_finite && size < HUGE_VAL;
        largest = std::max(largest, size);
        lines[i] = std::max(lines[i], size);
      }
      lines[rows_ + j] = largest;
    }
    if (!is_finite) return false;
    const double largest = std::ranges::max(lines);
    is_graded_ = std::ranges::any_of(lines, [&](double x) { return x > 0 && x * 0x1p8 < largest; });
    std::frexp(largest, &exponent_);
    // One factor could not reach from a subnormal number.
    const double first = std::ldexp(1.0, -exponent_ / 2);
    const double second = std::ldexp(1.0, -exponent_ - -exponent_ / 2);
    for (int64_t j = 0; j < order_; ++j) {
      for (int64_t i = 0; i < rows_; ++i) a_[j][i] = a_[j][i] * first * second;
    }
    return true;
  }

  template <class Body>
  void for_columns_after(int64_t k, const Body& body) const {
    parallel_each(machine_.pool, order_ - k - 1, rows_ - k + 64,
                  [&](int64_t i) { body(k + 1 + i); });
  }

  // Each step subtracts v w^T + w v^T.
  std::vector<Householder> tridiagonalize() {
    std::vector<Householder> reflections;
    const Columns updates(order_, 2);
    for (int64_t k = 0; k < order_; ++k) {
      const auto finish_last_step = [&](int64_t j, int64_t first) {
        if (k == 0) return;
        const double* v = a_[k - 1];
        const double* w = updates[(k - 1) % 2];
        add_multiple(machine_, -w[j], v + first, a_[j] + first, order_ - first);
        add_multiple(machine_, -v[j], w + first, a_[j] + first, order_ - first);
      };
      finish_last_step(k, k);
      d_[k] = a_[k][k];
      if (k + 1 == order_) break;
      const Householder h = Householder::of(machine_, a_[k], k + 1, order_, e_[k]);
      double* w = updates[k % 2];
      for_columns_after(k, [&](int64_t j) {
        finish_last_step(j, h.first);
        w[j] = h.tau * dot(machine_, h.v, a_[j] + h.first, h.count);
      });
      const double overlap = dot(machine_, h.v, w + h.first, h.count);
      add_multiple(machine_, -0.5 * h.tau * overlap, h.v, w + h.first, h.count);
      reflections.push_back(h);
    }
    return reflections;
  }

  // Each step reflects a column, and then a row, for which it adds z v^T.
  std::array<std::vector<Householder>, 2> bidiagonalize(const Columns& row_vectors) {
    std::vector<Householder> of_columns, of_rows;
    std::vector<double> z(rows_);
    for (int64_t k = 0; k < order_; ++k) {
      const auto finish_last_step = [&](int64_t j) {
        if (k > 0) add_multiple(machine_, row_vectors[k - 1][j], &z[k], a_[j] + k, rows_ - k);
      };
      finish_last_step(k);
      const Householder down = Householder::of(machine_, a_[k], k, rows_, d_[k]);
      of_columns.push_back(down);
      if (k + 1 == order_) break;
      for_columns_after(k, [&](int64_t j) {
        finish_last_step(j);
        down.reflect(machine_, a_[j]);
        row_vectors[k][j] = a_[j][k];
      });
      const Householder across = Householder::of(machine_, row_vectors[k], k + 1, order_, e_[k]);
      of_rows.push_back(across);
      const Layout::Dim one{1, 0}, below{rows_ - k - 1, 1};
      run(machine_,
          MatmulArgs<double>{{across.v, {one, one, {across.count, 1}}},
                             {a_[k + 1] + k + 1, {one, {across.count, a_.pitch()}, below}},
                             {&z[k + 1], {one, one, below}},
                             {},
                             -across.tau});
    }
    return {std::move(of_columns), std::move(of_rows)};
  }

  bool is_resolved() const {
    const auto [low, high] = std::ranges::minmax(d_, {}, [](double x) { return std::abs(x); });
    return !is_graded_ || std::abs(low) >= args_.least_share * std::abs(high);
  }

  // Returns where each one came from.
  template <class Before>
  std::vector<int64_t> write_values(Before before) const {
    std::vector<int64_t> sorted(order_);
    std::iota(sorted.begin(), sorted.end(), 0);
    std::ranges::stable_sort(sorted, before, [&](int64_t j) { return d_[j]; });
    for (int64_t j = 0; j < order_; ++j) args_.values(m_, j) = std::ldexp(d_[sorted[j]], exponent_);
    return sorted;
  }

  // Any columns beyond the values' start as the identity's.
  void write_vectors(const Columns& turns, const std::vector<int64_t>& sorted,
                     const std::vector<Householder>& reflections, const Matrices& out) const {
    if (out.data == nullptr) return;
    for (int64_t j = 0; j < out.size(2); ++j) {
      double* column = &out(m_, 0, j);
      std::fill_n(column, out.size(1), 0.0);
      if (j < order_) {
        std::copy_n(turns[sorted[j]], order_, column);
      } else {
        column[j] = 1;
      }
    }
    reflect_all(machine_, reflections, out.narrow(0, m_, 1));
  }

  const Machine& machine_;
  const Spectra& args_;
  int64_t m_, rows_, order_;
  Columns a_;
  std::vector<double> d_, e_;
  int exponent_ = 0;
  bool is_graded_ = false;
};

// Threads share a batch's matrices, unless there are too few.
template <class Solve>
void solve_each(const Machine& machine, const Spectra& args, const Solve& solve) {
  const int64_t count = args.a.size(0);
  const int64_t work = count < machine.pool.threads() ? 0 : args.a.size(1) * args.a.size(2) * 64;
  parallel_tasks(machine.pool, count, work, [&](int64_t m) { args.status[m] = solve(m); });
}

}  // namespace

bool try_run(const Machine& machine, const EigenArgs& args) {
  if (args.a.layout.count() == 0) return false;
  solve_each(machine, args, [&](int64_t m) {
    return Spectrum(machine, args, m, /*symmetric=*/true).find_eigenvalues(args.vectors);
  });
  return true;
}

bool try_run(const Machine& machine, const SvdArgs& args) {
  if (args.a.layout.count() == 0) return false;
  solve_each(machine, args, [&](int64_t m) {
    return Spectrum(machine, args, m, /*symmetric=*/false)
        .find_singular_values(args.left, args.right);
  });
  return true;
}

}  // namespace samebits::cpu

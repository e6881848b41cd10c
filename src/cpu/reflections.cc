// Householder reflections, for QR. Columns do not depend on each other, so a strip of them is
// transposed, and stays in a cache while one reflector after another passes over it.
#include "cpu/buffer.h"
#include "cpu/chain_tree.h"
#include "cpu/copy.h"

namespace samebits::cpu {
namespace {

// With fewer, most of a strip would be padding.
constexpr int64_t kFewestReflectedColumns = 5;

// One matrix of x, as strips.
class ReflectedMatrix {
 public:
  ReflectedMatrix(const Machine& machine, const ReflectArgs& args, int64_t m)
      : machine_(machine),
        loops_(machine.simd->matrices),
        args_(args),
        m_(m),
        rows_(args.x.size(1)),
        steps_(args.tau.size(1)),
        width_(loops_.strip_columns),
        strips_(ceil_div(args.x.size(2), width_)),
        memory_(allocate<double>(strips_ * rows_ * width_)) {}

  void run() {
    if (args_.reflection == Reflection::factor) return factor();
    parallel_tasks(machine_.pool, strips_, steps_ * rows_ * width_ / 4, [&](int64_t strip) {
      pack(strip);
      for (int64_t step = 0; step < steps_; ++step) {
        const int64_t k = args_.reflection == Reflection::ascending ? step : steps_ - 1 - step;
        if (args_.reflection == Reflection::accumulate && !start_column(strip, k)) continue;
        reflect(strip, k);
      }
      unpack(strip, 0);
    });
  }

 private:
  void factor() {
    for (int64_t strip = 0; strip < strips_; ++strip) pack(strip);
    for (int64_t strip = 0; strip < strips_; ++strip) {
      const int64_t first = lesser(strip * width_, steps_);
      const int64_t end = lesser(first + width_, steps_);
      // A column leaves the strip to become a reflector, and what stays in its place is not used.
      for (int64_t k = first; k < end; ++k) {
        read_run(&args_.x(m_, 0, k), at(strip) + (k - first), width_, rows_);
        MakeReflector{args_.reflectors, args_.tau, k}(m_);
        reflect(strip, k);
      }
      unpack(strip, end - first);
      const int64_t work = (end - first) * (rows_ - first) * width_ / 4;
      parallel_each(machine_.pool, strips_ - strip - 1, work, [&](int64_t later) {
        for (int64_t k = first; k < end; ++k) reflect(strip + 1 + later, k);
      });
    }
  }

  // Whether reflector k meets the strip. The later ones should have passed column k by, so that is
  // made the identity's again.
  bool start_column(int64_t strip, int64_t k) {
    const int64_t column = k - strip * width_;
    if (column >= width_) return false;
    for (int64_t row = 0; column >= 0 && row < rows_; ++row) {
      at(strip)[row * width_ + column] = row == k ? 1 : 0;
    }
    return true;
  }

  void reflect(int64_t strip, int64_t k) {
    const int64_t count = rows_ - k - 1;
    const double* v = &args_.reflectors(m_, k, k) + 1;
    double* head = at(strip) + k * width_;
    double* tail = head + width_;
    double chains[kMaxStripColumns] = {};
    ChainTree<double> tree(width_);
    for (int64_t first = 0; first < count; first += kChainLength) {
      loops_.dot_strip(v + first, tail + first * width_, lesser(kChainLength, count - first),
                       chains);
      if (count > kChainLength) tree.add(chains);
    }
    double* factors = count > kChainLength ? tree.finish() : chains;
    const double tau = args_.tau(m_, k);
    for (int64_t c = 0; c < width_; ++c) {
      factors[c] = -tau * (head[c] + (factors[c] + 0));
      head[c] += factors[c];
    }
    loops_.update_strip(v, factors, tail, count);
  }

  double* at(int64_t strip) const { return &memory_[strip * rows_ * width_]; }

  // The strip's columns from `first` on, in x and in the strip.
  std::pair<Matrices, Matrices> columns_of(int64_t strip, int64_t first) const {
    const int64_t count = lesser(width_, args_.x.size(2) - strip * width_) - first;
    return {{&args_.x(m_, 0, strip * width_ + first), {{rows_, 1}, {count, args_.x.stride(2)}}},
            {at(strip) + first, {{rows_, width_}, {count, 1}}}};
  }

  void pack(int64_t strip) {
    const auto [given, packed] = columns_of(strip, 0);
    if (given.size(1) < width_) std::fill_n(at(strip), rows_ * width_, 0.0);
    copy<double>(machine_, packed, given);
  }

  void unpack(int64_t strip, int64_t first) {
    const auto [given, packed] = columns_of(strip, first);
    if (given.size(1) > 0) copy<double>(machine_, given, packed);
  }

  const Machine& machine_;
  const MatrixLoops& loops_;
  const ReflectArgs& args_;
  int64_t m_, rows_, steps_, width_, strips_;
  Buffer<double> memory_;
};

}  // namespace

bool try_run(const Machine& machine, const ReflectArgs& args) {
  const Matrices& x = args.x;
  if (machine.simd == nullptr || x.size(2) < kFewestReflectedColumns) return false;
  parallel_each(machine.pool, x.size(0), x.size(1) * x.size(2) * args.tau.size(1),
                [&](int64_t m) { ReflectedMatrix(machine, args, m).run(); });
  return true;
}

}  // namespace samebits::cpu

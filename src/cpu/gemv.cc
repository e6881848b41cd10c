// The GEMV driver, between matmul.cc and simd/gemv_microkernel.cc.
//
// Each element of the large operand is used so few times that packing would not pay, so it is read
// in place, in strips that follow its memory. Each chain's total is kept, and a second pass adds
// them.
#include "cpu/gemv.h"

#include <optional>

#include "cpu/buffer.h"

namespace samebits::cpu {
namespace {

// With a smaller k, writing the result is most of the work.
constexpr int64_t kShortestDepth = 16;
constexpr int64_t kMaxChainTotals = 1 << 24;
// The totals of a streamed strip stay in the L1 cache.
constexpr int64_t kMaxStreamedTotals = 4096;
constexpr int64_t kTaskElements = 1 << 15;

template <class S>
MatmulArgs<S> transposed(const MatmulArgs<S>& args) {
  return {args.b.transpose(1, 2), args.a.transpose(1, 2), args.out.transpose(1, 2),
          args.bias.transpose(1, 2), args.scale};
}

template <class S>
std::optional<GemvKind> kind_of(const MatmulArgs<S>& args, int lanes) {
  const int64_t columns = args.b.size(2);
  if (args.a.size(1) > kMaxGemvRows) return {};
  if (args.b.stride(2) == 1 && 2 * columns >= lanes) return GemvKind::streamed;
  if (args.b.stride(1) != 1) return {};
  if (2 * columns >= lanes) return GemvKind::transposed;
  if (args.a.stride(2) == 1 && args.a.size(2) >= 2 * kChainLength) return GemvKind::dots;
  return {};
}

// The upper levels of the chain sum, in place. Leaves the totals where the first chain's were.
template <class T>
void fold_chains(T* totals, int64_t chains, int64_t stride, int64_t width) {
  for (; chains > 1; chains = ceil_div(chains, kChainGroup), stride *= kChainGroup) {
    for (int64_t first = 0; first < chains; first += kChainGroup) {
      T* sum = totals + first * stride;
      for (int64_t k = 1; k < lesser(kChainGroup, chains - first); ++k) {
        const T* term = sum + k * stride;
        for (int64_t i = 0; i < width; ++i) sum[i] += term[i];
      }
    }
  }
}

// Any chain of any column can be a task of its own, so all the chains' totals are kept.
template <class S>
class Gemv {
  using T = Compute<S>;

 public:
  Gemv(const Machine& machine, const MatmulArgs<S>& args, GemvKind kind)
      : machine_(machine),
        args_(args),
        kind_(kind),
        batches_(args.out.size(0)),
        rows_(args.out.size(1)),
        columns_(args.out.size(2)),
        depth_(args.a.size(2)),
        chains_(ceil_div(depth_, kChainLength)),
        row_stride_(kind == GemvKind::dots ? columns_ : round_up(columns_, kMaxLanes)),
        chain_stride_(rows_ * row_stride_) {}

  int64_t totals() const { return batches_ * chains_ * chain_stride_; }

  void run() const {
    const Buffer<T> memory = allocate<T>(totals());
    if constexpr (std::is_same_v<S, T>) {
      sum_chains(args_.a, memory.get());
    } else {
      const Layout layout = args_.a.layout.packed();
      const Buffer<T> wide = allocate<T>(layout.count());
      const Output<T> a{wide.get(), layout};
      cpu::run(machine_, MapArgs{Function::identity, type_of<T>(), a, {args_.a}});
      sum_chains(a, memory.get());
    }
    constexpr int64_t kWidth = 1024;
    const int64_t parts = ceil_div(columns_, kWidth);
    const int64_t work = chains_ * lesser(columns_, kWidth);
    parallel_each(machine_.pool, batches_ * rows_ * parts, work, [&](int64_t task) {
      const int64_t batch = task / parts / rows_;
      const int64_t row = task / parts % rows_;
      const int64_t column = task % parts * kWidth;
      const int64_t width = lesser(kWidth, columns_ - column);
      T* sums = &memory[batch * chains_ * chain_stride_ + row * row_stride_ + column];
      fold_chains(sums, chains_, chain_stride_, width);
      store(sums, batch, row, column, width);
    });
  }

 private:
  // A strip's columns and chains: it follows b's memory as far as it can.
  std::pair<int64_t, int64_t> strip_size() const {
    if (kind_ == GemvKind::dots) return {columns_, kMaxLanes};
    if (kind_ == GemvKind::transposed) {
      const int64_t chains = lesser(chains_, 4 * kChainGroup);
      return {round_up(ceil_div(kTaskElements, lesser(depth_, chains * kChainLength)), kMaxLanes),
              chains};
    }
    int64_t parts = ceil_div(columns_ * rows_, kMaxStreamedTotals);
    const int threads = useful_threads(machine_.pool, batches_ * columns_, depth_ / 2);
    while (!shares_well(batches_ * chains_ * parts, threads) &&
           columns_ / parts > int64_t{8} * kMaxLanes) {
      ++parts;
    }
    return {round_up(ceil_div(columns_, parts), kMaxLanes), 1};
  }

  void sum_chains(const Input<T>& a, T* totals) const {
    const std::pair<int64_t, int64_t> size = strip_size();
    const int64_t width = size.first;
    const int64_t span = size.second * kChainLength;
    const int64_t across = ceil_div(columns_, width);
    const int64_t down = ceil_div(depth_, span);
    const int64_t work = lesser(width, columns_) * lesser(span, depth_) / 2;
    parallel_each(machine_.pool, batches_ * down * across, work, [&](int64_t task) {
      const int64_t batch = task / across / down;
      const int64_t first = task / across % down * span;
      const int64_t column = task % across * width;
      machine_.simd->storage<S>().gemv_microkernel({
          .kind = kind_,
          .rows = static_cast<int>(rows_),
          .columns = lesser(width, columns_ - column),
          .depth = lesser(span, depth_ - first),
          .a = {&a(batch, 0, first), a.stride(1), a.stride(2)},
          .b = {&args_.b(batch, first, column), args_.b.stride(1), args_.b.stride(2)},
          .totals = totals + (batch * chains_ + first / kChainLength) * chain_stride_ + column,
          .row_stride = row_stride_,
          .chain_stride = chain_stride_,
      });
    });
  }

  void store(const T* sums, int64_t batch, int64_t row, int64_t column, int64_t width) const {
    // Adding -0 changes nothing, not even a zero's sign.
    const S no_bias = spec::narrow<S>(-T(0));
    const bool biased = args_.bias.data != nullptr;
    const S* bias = biased ? &args_.bias(batch, row, column) : &no_bias;
    const int64_t bias_stride = biased ? args_.bias.stride(2) : 0;
    S* out = &args_.out(batch, row, column);
    const int64_t stride = args_.out.stride(2);
    const T scale = args_.scale;
    if constexpr (std::is_same_v<S, T>) {
      static constexpr int64_t kOneRow[] = {0};
      if (stride == 1 && (bias_stride == 0 || bias_stride == 1)) {
        return machine_.simd->loops<T>().apply_epilogue(
            {{out, kOneRow}, width, scale, {bias, kOneRow}, bias_stride == 1}, sums, 0, 1);
      }
    }
    for (int64_t i = 0; i < width; ++i) {
      out[i * stride] =
          spec::narrow<S>((sums[i] + T(0)) * scale + spec::widen<T>(bias[i * bias_stride]));
    }
  }

  const Machine& machine_;
  const MatmulArgs<S>& args_;
  GemvKind kind_;
  int64_t batches_, rows_, columns_, depth_, chains_;
  int64_t row_stride_, chain_stride_;  // of the totals
};

template <class S>
bool multiply_if_few_rows(const Machine& machine, const MatmulArgs<S>& args) {
  const std::optional<GemvKind> kind = kind_of(args, machine.simd->loops<Compute<S>>().lanes);
  if (!kind.has_value()) return false;
  const Gemv<S> product(machine, args, *kind);
  if (product.totals() > kMaxChainTotals) return false;
  product.run();
  return true;
}

}  // namespace

template <class S>
bool try_gemv(const Machine& machine, const MatmulArgs<S>& args) {
  const int64_t rows = args.out.size(1);
  const int64_t columns = args.out.size(2);
  if (lesser(rows, columns) > kMaxGemvRows || args.a.size(2) < kShortestDepth) return false;
  return multiply_if_few_rows(machine, rows <= columns ? args : transposed(args));
}

SAMEBITS_INSTANTIATE_STORED(try_gemv)

}  // namespace samebits::cpu

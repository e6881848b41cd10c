// Lane sums and extremes. Each launch folds blocks of 2,048 terms, and the next folds their totals.
//
// A Source gives terms: `line(index)`, `read(line, i)`, and `add(lane, line, i, term)`.
// A Rule combines totals, from `identity()`. A Sink takes them: `sink(index, total)`.
#include "cuda/indexing.h"
#include "cuda/kernels.h"
#include "cuda/sums.h"
#include "spec/reduce.h"

namespace samebits::cuda {
namespace {

template <class Base>
struct Arithmetic : Base {
  static SAMEBITS_DEVICE auto identity() { return Base::kIdentity; }
};

template <class T>
using Adding = Arithmetic<spec::Addition<T>>;
template <class T>
using Multiplying = Arithmetic<spec::Multiplication<T>>;
template <class T>
using Largest = Arithmetic<Maximum<T>>;

template <class T>
struct FirstLargest {
  struct Value {
    T value;
    int64_t index;
  };
  static SAMEBITS_DEVICE Value identity() { return {-kInfinity, INT64_MAX}; }
  static SAMEBITS_DEVICE Value combine(Value a, Value b) {
    const Value earlier = a.index < b.index ? a : b;
    const Value later = a.index < b.index ? b : a;
    return spec::displaces(later.value, earlier.value) ? later : earlier;
  }
};

template <class T>
struct Strided {
  explicit Strided(const Lines<const T>& from)
      : data(from.data), lines(from.lines), along(from.along) {}

  const T* data;
  Offsets lines;
  Offsets along;
};

// Every kind of sum is one multiply-add a term: a factor of 1 rounds as a plain addition does.
template <class T>
struct SumTerms {
  struct Line {
    const T* x;
    const T* y;
    T centre;
  };
  struct Pair {
    T x, y;
  };
  Term term;
  Strided<T> x;
  Strided<T> y;
  const T* centre;

  SAMEBITS_DEVICE Line line(int64_t index) const {
    return {x.data + x.lines(index), term == Term::product ? y.data + y.lines(index) : nullptr,
            centre == nullptr ? 0 : centre[index]};
  }
  SAMEBITS_DEVICE Pair read(const Line& line, int64_t i) const {
    return {line.x[x.along(i)], term == Term::product ? line.y[y.along(i)] : 1};
  }
  SAMEBITS_DEVICE T add(T lane, const Line& line, int64_t /*i*/, Pair pair) const {
    const T a = term == Term::magnitude ? spec::abs(pair.x) : pair.x - line.centre;
    return spec::fma(a, term == Term::square ? a : pair.y, lane);
  }
};

// The elements themselves, times 1 or -1.
template <class Rule, class T>
struct Elements {
  using Value = typename Rule::Value;
  Strided<T> x;
  T direction;

  SAMEBITS_DEVICE const T* line(int64_t index) const { return x.data + x.lines(index); }
  SAMEBITS_DEVICE T read(const T* line, int64_t i) const { return line[x.along(i)]; }
  SAMEBITS_DEVICE Value add(Value lane, const T* /*line*/, int64_t i, T element) const {
    if constexpr (std::is_same_v<Value, T>) {
      return Rule::combine(lane, direction * element);
    } else {
      return Rule::combine(lane, {direction * element, i});
    }
  }
};

template <class Rule>
struct Totals {
  using Value = typename Rule::Value;
  const Value* data;
  int64_t length;

  SAMEBITS_DEVICE const Value* line(int64_t index) const { return data + index * length; }
  SAMEBITS_DEVICE Value read(const Value* line, int64_t i) const { return line[i]; }
  SAMEBITS_DEVICE Value add(Value lane, const Value* /*line*/, int64_t /*i*/, Value total) const {
    return Rule::combine(lane, total);
  }
};

// Writes a block's total to `totals` where that is set, and otherwise a line's result.
template <class Rule, class T>
struct Sink {
  using Value = typename Rule::Value;
  T* out;
  int64_t* index;
  T direction;
  Value* totals = nullptr;

  SAMEBITS_DEVICE void operator()(int64_t at, Value folded) const {
    const Value total = Rule::combine(folded, Rule::identity());
    if (totals != nullptr) {
      totals[at] = total;
    } else if constexpr (std::is_same_v<Value, T>) {
      out[at] = direction * total;
    } else {
      out[at] = direction * total.value;
      index[at] = total.index;
    }
  }
};

template <class Rule, class Source, class T>
struct Fold {
  using Value = typename Rule::Value;
  static constexpr int kThreads = 256;
  static constexpr int kWarps = kThreads / kWarp;
  Source source;
  Sink<Rule, T> sink;
  int64_t lines;
  int64_t length;
  Divider blocks;

  SAMEBITS_DEVICE Value lane_total(int64_t index, int64_t block, int lane) const {
    const auto line = source.line(index);
    const int64_t first = block * kSumBlock;
    Value total = Rule::identity();
    read_ahead<8>(
        lane, static_cast<int>(lesser(kSumBlock, length - first)), kWarp,
        [&](int i) { return source.read(line, first + i); },
        [&](int i, const auto& term) { total = source.add(total, line, first + i, term); });
    return total;
  }
};

// For terms that are adjacent in memory: a warp folds one block of one line.
template <class Rule, class Source, class T>
struct FoldAlong : Fold<Rule, Source, T> {
  SAMEBITS_DEVICE void operator()() const {
    const int lane = thread_in_block() % kWarp;
    const int64_t task = block_in_grid() * this->kWarps + thread_in_block() / kWarp;
    int64_t line = task;
    const int64_t block = this->blocks.take(line);
    if (line >= this->lines) return;
    const auto total = fold_lanes<Rule>(this->lane_total(line, block, lane));
    if (lane == 0) this->sink(task, total);
  }
};

// For lines that are adjacent in memory: a warp reads across 32 lines, and keeps four of their
// lanes.
template <class Rule, class Source, class T>
struct FoldAcross : Fold<Rule, Source, T> {
  using Fold<Rule, Source, T>::kWarps;
  struct Shared {
    typename Rule::Value lanes[kSumLanes][kWarp];
  };

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    const int column = thread_in_block() % kWarp;
    const int warp = thread_in_block() / kWarp;
    int64_t group = block_in_grid();
    const int64_t block = this->blocks.take(group);
    const int64_t line = group * kWarp + column;
#pragma unroll 1
    for (int lane = warp; lane < kSumLanes && line < this->lines; lane += kWarps) {
      shared.lanes[lane][column] = this->lane_total(line, block, lane);
    }
    __syncthreads();
    if (warp != 0 || line >= this->lines) return;
#pragma unroll 1
    for (int half = kSumLanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) {
        auto& lane = shared.lanes[i][column];
        lane = Rule::combine(lane, shared.lanes[i + half][column]);
      }
    }
    this->sink(line * this->blocks.divisor() + block, shared.lanes[0][column]);
  }
};

template <class Rule, class Source, class T>
void fold(const Queue& queue, const Source& source, int64_t lines, int64_t length, bool across,
          const Sink<Rule, T>& results) {
  const int64_t blocks = std::max<int64_t>(ceil_div(length, kSumBlock), 1);
  const Scratch<typename Rule::Value> totals(queue.device, blocks > 1 ? lines * blocks : 0);
  Fold<Rule, Source, T> step{source, results, lines, length, Divider(blocks)};
  if (blocks > 1) step.sink.totals = totals.data;
  if constexpr (!std::is_same_v<Source, Totals<Rule>>) {
    if (across) {
      launch(queue, "a reduction", ceil_div(lines, kWarp) * blocks,
             FoldAcross<Rule, Source, T>{step});
    }
  }
  if (!across) {
    launch(queue, "a reduction", ceil_div(lines * blocks, step.kWarps),
           FoldAlong<Rule, Source, T>{step});
  }
  if (blocks > 1) fold(queue, Totals<Rule>{totals.data, blocks}, lines, blocks, false, results);
}

template <class Rule, class Source, class T>
void fold_lines(const Queue& queue, const Lines<const T>& x, const Source& source,
                const Sink<Rule, T>& results) {
  const int64_t lines = x.lines.count();
  const int64_t length = x.along.count();
  const bool lines_are_nearer = x.lines.innermost().stride < x.along.innermost().stride;
  fold(queue, source, lines, length, lines >= 8 && (lines_are_nearer || length <= 8), results);
}

template <class Rule, class T>
void fold_elements(const Queue& queue, const Lines<const T>& x, T direction, T* out,
                   int64_t* index = nullptr) {
  fold_lines(queue, x, Elements<Rule, T>{Strided<T>(x), direction},
             Sink<Rule, T>{out, index, direction});
}

}  // namespace

template <class T>
void run(const Queue& queue, const SumArgs<T>& args) {
  if (args.term == Term::factor)
    return fold_elements<Multiplying<T>, T>(queue, args.x, 1, args.out);
  const bool centred = args.term == Term::square || args.term == Term::product;
  fold_lines(queue, args.x,
             SumTerms<T>{args.term, Strided<T>(args.x), Strided<T>(args.y),
                         centred ? args.centre : nullptr},
             Sink<Adding<T>, T>{args.out, nullptr, 1});
}

template <class T>
void run(const Queue& queue, const ExtremeArgs<T>& args) {
  const T direction = args.largest ? 1 : -1;
  if (args.index == nullptr) return fold_elements<Largest<T>>(queue, args.x, direction, args.out);
  fold_elements<FirstLargest<T>>(queue, args.x, direction, args.out, args.index);
}

template void run(const Queue&, const SumArgs<float>&);
template void run(const Queue&, const SumArgs<double>&);
template void run(const Queue&, const ExtremeArgs<float>&);
template void run(const Queue&, const ExtremeArgs<double>&);

}  // namespace samebits::cuda

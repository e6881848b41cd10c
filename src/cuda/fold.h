// Reductions of lines. Short ones take one launch. For long ones, each launch folds blocks of 2,048
// terms, and the next folds their totals.
//
// A Source gives terms: `line(index)`, `read(line, i)`, and `add(lane, line, i, term)`.
// A Sink takes each line's result: `sink(index, total)`.
#pragma once

#include "cuda/teams.h"

namespace samebits::cuda {

// The lines of a tensor, as a kernel addresses them.
template <class T>
struct Strided {
  template <class Stored>
  explicit Strided(const Lines<Stored>& from)
      : data(from.data), lines(from.lines), along(from.along) {}

  SAMEBITS_DEVICE T* line(int64_t index) const { return data + lines(index); }

  T* data;
  Offsets lines;
  Offsets along;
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

template <class Rule, class Source, class Sink>
struct FoldSegment {
  Source source;
  Sink sink;
  int64_t length;
  // Null where a segment is a whole line. Otherwise it is a block, and its total goes here.
  typename Rule::Value* totals = nullptr;

  template <class Team>
  SAMEBITS_DEVICE void operator()(const Team& team, const Seat& seat) const {
    const auto line = source.line(seat.line);
    const int64_t first = seat.segment * kSumBlock;
    const int64_t terms = totals == nullptr ? length : lesser(kSumBlock, length - first);
    const auto total = team.template fold<Rule>(
        static_cast<int>(terms), [&](int i) { return source.read(line, first + i); },
        [&](auto lane, int i, const auto& term) {
          return source.add(lane, line, first + i, term);
        });
    if (!seat.leads()) return;
    if (totals == nullptr) return sink(seat.line, total);
    totals[seat.line * ceil_div(length, kSumBlock) + seat.segment] = total;
  }
};

// With a warp for each block of each line, launch by launch.
template <class Rule, class Source, class Sink>
void fold_by_warps(const Queue& queue, const char* name, const Source& source, int64_t lines,
                   int64_t length, const Sink& sink) {
  using Body = FoldSegment<Rule, Source, Sink>;
  if (length <= kSumBlock)
    return launch_teams<WarpTeam>(queue, name, lines, Body{source, sink, length});
  const int64_t blocks = ceil_div(length, kSumBlock);
  const Scratch<typename Rule::Value> totals(queue.device, lines * blocks);
  launch_teams<WarpTeam>(queue, name, lines, Body{source, sink, length, totals.data}, blocks);
  fold_by_warps<Rule>(queue, name, Totals<Rule>{totals.data, blocks}, lines, blocks, sink);
}

// Up to one block of terms for each of its warps.
template <class Value>
using FoldingBlock = BlockTeam<Value, 16>;

// For a source that has one line.
template <class Rule, class Source, class Sink>
void fold_one_line(const Queue& queue, const char* name, const Source& source, int64_t length,
                   const Sink& sink) {
  using Team = FoldingBlock<typename Rule::Value>;
  if (length > Team::kLongest) return fold_by_warps<Rule>(queue, name, source, 1, length, sink);
  launch_teams<Team>(queue, name, 1, FoldSegment<Rule, Source, Sink>{source, sink, length});
}

template <class Rule, class Source, class Sink>
void fold_lines(const Queue& queue, const char* name, const Source& source, const LineShape& shape,
                const Sink& sink) {
  using Value = typename Rule::Value;
  FoldSegment<Rule, Source, Sink> body{source, sink, shape.length};
  constexpr int kBlocks = FoldingBlock<Value>::kLongest / kBlockLength;
  if (launch_whole_lines<Value, kBlocks>(queue, name, shape, body)) return;
  if (!shape.across)
    return fold_by_warps<Rule>(queue, name, source, shape.lines, shape.length, sink);
  const int64_t blocks = ceil_div(shape.length, kSumBlock);
  const Scratch<Value> totals(queue.device, shape.lines * blocks);
  body.totals = totals.data;
  launch_teams<ColumnTeam<Value>>(queue, name, shape.lines, body, blocks);
  fold_by_warps<Rule>(queue, name, Totals<Rule>{totals.data, blocks}, shape.lines, blocks, sink);
}

}  // namespace samebits::cuda

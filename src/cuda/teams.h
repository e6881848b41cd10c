// A team is the threads that share one line of a reduction, softmax or norm. Every team folds in
// the order of the lane sum, so the choice among them changes no bit.
//
// A Rule combines totals, from `identity()`. `team.fold<Rule>(length, read, add)` calls
// add(lane, i, read(i)) for each term, and gives every member the total.
#pragma once

#include "cuda/indexing.h"
#include "cuda/sums.h"
#include "spec/reduce.h"

namespace samebits::cuda {

inline constexpr int kBlockLength = kSumBlock;

template <class Base>
struct Arithmetic : Base {
  static SAMEBITS_DEVICE typename Base::Value identity() { return Base::kIdentity; }
};

template <class T>
using Adding = Arithmetic<spec::Addition<T>>;
template <class T>
using Multiplying = Arithmetic<spec::Multiplication<T>>;
template <class T>
using Largest = Arithmetic<Maximum<T>>;

// Two sums in one pass.
template <class T>
struct AddingPairs {
  struct Value {
    T first, second;
  };
  static SAMEBITS_DEVICE Value identity() { return {0, 0}; }
  static SAMEBITS_DEVICE Value combine(Value a, Value b) {
    return {a.first + b.first, a.second + b.second};
  }
};

// One lane of the block of terms that starts at `first`.
template <class Rule, class Read, class Add>
SAMEBITS_DEVICE auto fold_lane(int first, int lane, int length, const Read& read, const Add& add) {
  constexpr int kAhead = sizeof(read(0)) <= 8 ? 8 : 4;
  auto total = Rule::identity();
  read_ahead<kAhead>(first + lane, min(first + kBlockLength, length), kWarp, read,
                     [&](int i, const auto& term) { total = add(total, i, term); });
  return total;
}

template <class Rule>
SAMEBITS_DEVICE auto fold_warp(typename Rule::Value lane) {
  return Rule::combine(fold_lanes<Rule>(lane), Rule::identity());
}

// A lane sum of at most kCount totals in one thread. The other lanes would hold the identity.
template <class Rule, int kCount, class Total>
SAMEBITS_DEVICE auto fold_few(int count, const Total& total) {
  typename Rule::Value lanes[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) lanes[i] = i < count ? total(i) : Rule::identity();
#pragma unroll
  for (int half = kCount / 2; half > 0; half /= 2) {
#pragma unroll
    for (int i = 0; i < half; ++i) lanes[i] = Rule::combine(lanes[i], lanes[i + half]);
  }
  return Rule::combine(lanes[0], Rule::identity());
}

SAMEBITS_DEVICE int blocks_in(int length) { return (length + kBlockLength - 1) / kBlockLength; }

// One thread, for the shortest lines.
struct SoloTeam {
  static constexpr int kThreads = 256;
  static constexpr int kSize = 1;
  static constexpr int kLongest = 8;
  struct Shared {};
  Shared& shared;

  template <class Rule, class Read, class Add>
  SAMEBITS_DEVICE auto fold(int length, const Read& read, const Add& add) const {
    return fold_few<Rule, kLongest>(length,
                                    [&](int i) { return add(Rule::identity(), i, read(i)); });
  }
};

// A warp is the 32 lanes. It takes a line's blocks in turn, and lane j keeps the total of block j.
struct WarpTeam {
  static constexpr int kThreads = 256;
  static constexpr int kSize = kWarp;
  static constexpr int kLongest = kWarp * kBlockLength;
  struct Shared {};
  Shared& shared;

  template <class Rule, class Read, class Add>
  SAMEBITS_DEVICE auto fold(int length, const Read& read, const Add& add) const {
    const int lane = thread_in_block() % kWarp;
    auto kept = Rule::identity();
#pragma unroll 1
    for (int block = 0; block < blocks_in(length); ++block) {
      const auto total =
          fold_warp<Rule>(fold_lane<Rule>(block * kBlockLength, lane, length, read, add));
      if (length <= kBlockLength) return total;
      if (block == lane) kept = total;
    }
    return fold_warp<Rule>(kept);
  }
};

// The warps of a thread block share a line's blocks.
template <class Value, int kMostBlocks = kBlockLength, int kTeamThreads = 512>
struct BlockTeam {
  static constexpr int kThreads = kTeamThreads;
  static constexpr int kSize = kThreads;
  static constexpr int kLongest = kMostBlocks * kBlockLength;
  struct Shared {
    Value totals[kMostBlocks];
  };
  Shared& shared;

  template <class Rule, class Read, class Add>
  SAMEBITS_DEVICE Value fold(int length, const Read& read, const Add& add) const {
    const int lane = thread_in_block() % kWarp;
    const int blocks = blocks_in(length);
#pragma unroll 1
    for (int block = thread_in_block() / kWarp; block < blocks; block += kThreads / kWarp) {
      const Value total =
          fold_warp<Rule>(fold_lane<Rule>(block * kBlockLength, lane, length, read, add));
      if (lane == 0) shared.totals[block] = total;
    }
    __syncthreads();
    const Value total = fold_warp<Rule>(fold_lane<Rule>(
        0, lane, blocks, [&](int block) { return shared.totals[block]; },
        [](Value sum, int, Value term) { return Rule::combine(sum, term); }));
    __syncthreads();
    return total;
  }
};

// For lines that are adjacent in memory. A thread block takes 32 lines, and each warp reads across
// them, so a line's team is one thread of every warp.
template <class Value>
struct ColumnTeam {
  static constexpr int kThreads = 512;
  static constexpr int kSize = kThreads / kWarp;
  static constexpr int kMostBlocks = 4;
  static constexpr int kLongest = kMostBlocks * kBlockLength;
  struct Shared {
    Value lanes[kSumLanes][kWarp + 1];  // padded, as it is read both ways
    Value totals[kMostBlocks][kWarp];
  };
  Shared& shared;

  template <class Rule, class Read, class Add>
  SAMEBITS_DEVICE Value fold(int length, const Read& read, const Add& add) const {
    const int column = thread_in_block() % kWarp;
    const int warp = thread_in_block() / kWarp;
#pragma unroll 1
    for (int block = 0; block < blocks_in(length); ++block) {
#pragma unroll 1
      for (int lane = warp; lane < kSumLanes; lane += kSize) {
        shared.lanes[lane][column] = fold_lane<Rule>(block * kBlockLength, lane, length, read, add);
      }
      __syncthreads();
      for (int line = warp; line < kWarp; line += kSize) {
        const Value total = fold_warp<Rule>(shared.lanes[column][line]);
        if (column == 0) shared.totals[block][line] = total;
      }
      __syncthreads();
    }
    return fold_few<Rule, kMostBlocks>(blocks_in(length),
                                       [&](int block) { return shared.totals[block][column]; });
  }
};

template <class Team>
inline constexpr bool kReadsAcross = false;
template <class Value>
inline constexpr bool kReadsAcross<ColumnTeam<Value>> = true;

// One thread's place: which line, which segment of it, and which member of the team.
struct Seat {
  int64_t line;
  int64_t segment;
  int member;
  // False beyond the last line, whose work such a thread repeats, to keep the barriers whole.
  bool writes;

  SAMEBITS_DEVICE bool leads() const { return writes && member == 0; }
};

template <class Team, class Body>
struct TeamKernel {
  static constexpr int kThreads = Team::kThreads;
  static constexpr int kTeams = kThreads / Team::kSize;
  using Shared = typename Team::Shared;
  Body body;
  int64_t lines;
  Divider segments;

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    const int thread = thread_in_block();
    if constexpr (kReadsAcross<Team>) {
      int64_t group = block_in_grid();
      const int64_t segment = segments.take(group);
      const int64_t line = group * kTeams + thread % kTeams;
      body(Team{shared}, Seat{lesser(line, lines - 1), segment, thread / kTeams, line < lines});
    } else {
      int64_t line = block_in_grid() * kTeams + thread / Team::kSize;
      const int64_t segment = segments.take(line);
      if (line < lines) body(Team{shared}, Seat{line, segment, thread % Team::kSize, true});
    }
  }
};

// Calls body(team, seat) in each thread, with a team for each segment of each line.
template <class Team, class Body>
void launch_teams(const Queue& queue, const char* name, int64_t lines, const Body& body,
                  int64_t segments = 1) {
  using Kernel = TeamKernel<Team, Body>;
  const int64_t blocks = kReadsAcross<Team> ? ceil_div(lines, Kernel::kTeams) * segments
                                            : ceil_div(lines * segments, Kernel::kTeams);
  launch(queue, name, blocks, Kernel{body, lines, Divider(segments)});
}

struct LineShape {
  int64_t lines;
  int64_t length;
  bool across;  // whether neighbouring lines are nearer in memory than neighbouring terms

  template <class T>
  static LineShape of(const Lines<T>& x) {
    const int64_t lines = x.lines.count();
    return {lines, x.along.count(),
            lines >= 8 && x.lines.innermost().stride < x.along.innermost().stride};
  }
};

// Gives each whole line a team, in one launch. Returns false if the lines are too long for that to
// keep the GPU busy. A thread block takes at most kBlocks blocks of terms.
template <class Value, int kBlocks, class Body>
bool launch_whole_lines(const Queue& queue, const char* name, const LineShape& shape,
                        const Body& body) {
  const auto start = [&]<class Team>(const Team* /*kind*/) {
    if (shape.length > Team::kLongest) return false;
    launch_teams<Team>(queue, name, shape.lines, body);
    return true;
  };
  if (start(static_cast<SoloTeam*>(nullptr))) return true;
  if (shape.across) return start(static_cast<ColumnTeam<Value>*>(nullptr));
  const bool suits_warps =
      shape.length <= kBlockLength || shape.lines / 16 >= queue.multiprocessors;
  return (suits_warps && start(static_cast<WarpTeam*>(nullptr))) ||
         start(static_cast<BlockTeam<Value, kBlocks>*>(nullptr));
}

}  // namespace samebits::cuda

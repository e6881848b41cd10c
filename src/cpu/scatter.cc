// Scatter: the terms of a line are grouped by destination, in order, and each group is summed.
#include "spec/scatter.h"

#include <numeric>
#include <vector>

#include "cpu/chain_tree.h"
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

// A stable counting sort of one line's terms by destination.
class Groups {
 public:
  void sort(const ScatterArgs& args, int64_t line) {
    const int64_t* index = args.index.line(line);
    const auto [count, stride] = args.index.along[0];
    // Shifted by one, so that placing the terms turns each start into the next.
    starts_.assign(args.out.along[0].size + 2, 0);
    for (int64_t i = 0; i < count; ++i) {
      if (index[i * stride] >= 0) ++starts_[index[i * stride] + 2];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    terms_.resize(count);
    for (int64_t i = 0; i < count; ++i) {
      if (index[i * stride] >= 0) terms_[starts_[index[i * stride] + 1]++] = i;
    }
  }

  const int64_t* terms(int64_t destination) const { return terms_.data() + starts_[destination]; }
  int64_t count(int64_t destination) const {
    return starts_[destination + 1] - starts_[destination];
  }

 private:
  std::vector<int64_t> starts_;
  std::vector<int64_t> terms_;
};

void add_group(const Simd& simd, const ScatterArgs& args, const float* source, const int64_t* terms,
               int64_t count, float* out) {
  constexpr int64_t kStrip = 1024;
  constexpr int64_t kOneRow[] = {0};
  const int64_t stride = args.source.along[0].stride;
  for (int64_t column = 0; column < args.width; column += kStrip) {
    const int64_t columns = lesser(kStrip, args.width - column);
    float chains[kStrip];
    ChainTree tree(columns);
    for (int64_t first = 0; first < count; first += kChainLength) {
      simd.chain_rows(source + column, stride, terms + first, lesser(kChainLength, count - first),
                      columns, chains);
      if (count > kChainLength) tree.add(chains);
    }
    const Epilogue finish{
        {out + column, kOneRow}, columns, args.scale, {out + column, kOneRow}, true};
    simd.finish(finish, count > kChainLength ? tree.finish() : chains, 0, 1);
  }
}

void scatter_groups(const Machine& machine, const ScatterArgs& args, int64_t line, Groups& groups) {
  groups.sort(args, line);
  const float* source = args.source.line(line);
  float* out = args.out.line(line);
  const Layout::Dim destinations = args.out.along[0];
  const int64_t work = 1 + args.width * args.index.along[0].size / destinations.size;
  parallel_each(machine.pool, destinations.size, work, [&](int64_t destination) {
    const int64_t count = groups.count(destination);
    if (count == 0) return;
    const int64_t* terms = groups.terms(destination);
    float* to = out + destination * destinations.stride;
    if (machine.simd != nullptr && args.width >= 4) {
      return add_group(*machine.simd, args, source, terms, count, to);
    }
    for (int64_t c = 0; c < args.width; ++c) {
      to[c] = spec::scattered_element(source + c, args.source.along[0].stride, terms, count,
                                      args.scale, to[c]);
    }
  });
}

// Single elements need no sort while every destination's terms make one chain.
class OpenChains {
 public:
  // Returns false, having changed nothing, if a destination has more terms than that.
  bool scatter(const ScatterArgs& args, int64_t line) {
    const int64_t* index = args.index.line(line);
    const float* source = args.source.line(line);
    float* out = args.out.line(line);
    const auto [count, index_stride] = args.index.along[0];
    const auto [destinations, out_stride] = args.out.along[0];
    const int64_t source_stride = args.source.along[0].stride;
    chains_.resize(destinations);
    for (int64_t i = 0; i < count; ++i) {
      if (index[i * index_stride] < 0) continue;
      Open& chain = chains_[index[i * index_stride]];
      chain.total += source[i * source_stride];
      if (++chain.terms > kChainLength) {
        chains_.clear();
        return false;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t destination = index[i * index_stride];
      if (destination < 0 || chains_[destination].terms == 0) continue;
      float& to = out[destination * out_stride];
      to = (chains_[destination].total + 0.0F) * args.scale + to;
      chains_[destination] = {};
    }
    return true;
  }

 private:
  struct Open {
    float total = 0;
    int32_t terms = 0;
  };
  std::vector<Open> chains_;  // all empty between calls
};

}  // namespace

void run(const Machine& machine, const ScatterArgs& args) {
  const int64_t terms = args.index.along[0].size;
  if (terms * args.width == 0 || args.out.along[0].size == 0) return;
  const bool single = machine.simd != nullptr && args.width == 1;
  parallel_ranges(machine.pool, args.index.lines.count(), 4 * terms * args.width,
                  [&](int64_t begin, int64_t end) {
                    Groups groups;
                    OpenChains chains;
                    for (int64_t line = begin; line < end; ++line) {
                      if (single && chains.scatter(args, line)) continue;
                      scatter_groups(machine, args, line, groups);
                    }
                  });
}

}  // namespace samebits::cpu

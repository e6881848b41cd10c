// Scatter-add without atomics. A stable sort groups the terms of a line by destination, and each
// group is then one chain sum, in the terms' own order.
#include "spec/scatter.h"

#include <utility>
#include <vector>

#include "cpu/chain_tree.h"
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

// With more destinations than this for each term, a table of them all would cost more than a sort.
constexpr int64_t kSparseRatio = 16;

// One line's terms, sorted stably by destination. Only destinations that have terms get a group.
class Groups {
 public:
  struct Group {
    int64_t destination;
    const int64_t* terms;
    int64_t count;
  };

  void sort(const int64_t* index, Layout::Dim along, int64_t destinations) {
    const auto destination_of = [&](int64_t term) { return index[term * along.stride]; };
    groups_.clear();
    if (destinations <= kSparseRatio * along.size)
      return count_sort(destination_of, along.size, destinations);
    terms_.clear();
    for (int64_t i = 0; i < along.size; ++i) {
      if (destination_of(i) >= 0) terms_.push_back(i);
    }
    std::stable_sort(terms_.begin(), terms_.end(),
                     [&](int64_t a, int64_t b) { return destination_of(a) < destination_of(b); });
    for (const int64_t& term : terms_) {
      if (groups_.empty() || groups_.back().destination != destination_of(term)) {
        groups_.push_back({destination_of(term), &term, 0});
      }
      ++groups_.back().count;
    }
  }

  int64_t size() const { return std::ssize(groups_); }
  const Group& operator[](int64_t i) const { return groups_[i]; }

 private:
  template <class DestinationOf>
  void count_sort(const DestinationOf& destination_of, int64_t count, int64_t destinations) {
    next_.assign(destinations, 0);
    for (int64_t i = 0; i < count; ++i) {
      if (destination_of(i) >= 0) ++next_[destination_of(i)];
    }
    terms_.resize(count);
    for (int64_t destination = 0, start = 0; destination < destinations; ++destination) {
      const int64_t terms = std::exchange(next_[destination], start);
      if (terms > 0) groups_.push_back({destination, terms_.data() + start, terms});
      start += terms;
    }
    for (int64_t i = 0; i < count; ++i) {
      if (destination_of(i) >= 0) terms_[next_[destination_of(i)]++] = i;
    }
  }

  std::vector<Group> groups_;
  std::vector<int64_t> terms_;
  std::vector<int64_t> next_;
};

template <class T>
void add_group(const Loops<T>& loops, const ScatterArgs<T>& args, const T* source,
               const int64_t* terms, int64_t count, T* out) {
  constexpr int64_t kStrip = 1024;
  constexpr int64_t kOneRow[] = {0};
  const int64_t stride = args.source.along[0].stride;
  for (int64_t column = 0; column < args.width; column += kStrip) {
    const int64_t columns = lesser(kStrip, args.width - column);
    T chains[kStrip];
    ChainTree<T> tree(columns);
    for (int64_t first = 0; first < count; first += kChainLength) {
      loops.chain_rows(source + column, stride, terms + first, lesser(kChainLength, count - first),
                       columns, chains);
      if (count > kChainLength) tree.add(chains);
    }
    const Epilogue<T> epilogue{
        {out + column, kOneRow}, columns, args.scale, {out + column, kOneRow}, true};
    loops.apply_epilogue(epilogue, count > kChainLength ? tree.finish() : chains, 0, 1);
  }
}

template <class T>
void scatter_groups(const Machine& machine, const ScatterArgs<T>& args, int64_t line,
                    Groups& groups) {
  groups.sort(args.index.line(line), args.index.along[0], args.out.along[0].size);
  if (groups.size() == 0) return;
  const T* source = args.source.line(line);
  T* out = args.out.line(line);
  const int64_t work = args.width * args.index.along[0].size / groups.size();
  parallel_each(machine.pool, groups.size(), work, [&](int64_t group) {
    const auto [destination, terms, count] = groups[group];
    T* to = out + destination * args.out.along[0].stride;
    if (machine.simd != nullptr && args.width >= 4) {
      return add_group(machine.simd->loops<T>(), args, source, terms, count, to);
    }
    for (int64_t c = 0; c < args.width; ++c) {
      to[c] = spec::scattered_element(source + c, args.source.along[0].stride, terms, count,
                                      args.scale, to[c]);
    }
  });
}

// Single elements need no sort while every destination's terms make one chain.
template <class T>
class OpenChains {
 public:
  // Returns false, having changed nothing, if a destination has more terms than that.
  bool scatter(const ScatterArgs<T>& args, int64_t line) {
    const int64_t* index = args.index.line(line);
    const T* source = args.source.line(line);
    T* out = args.out.line(line);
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
    // Whether a destination has terms is unpredictable, so an update is chosen without a branch.
    const auto finish = [&, scale = args.scale](int64_t destination, T& to) {
      const Open chain = std::exchange(chains_[destination], {});
      const T choices[] = {to, (chain.total + T(0)) * scale + to};
      to = choices[chain.terms > 0 ? 1 : 0];
    };
    for (int64_t i = 0; i < lesser(count, destinations); ++i) {
      const int64_t destination = destinations <= count ? i : index[i * index_stride];
      if (destination >= 0) finish(destination, out[destination * out_stride]);
    }
    return true;
  }

 private:
  struct Open {
    T total = 0;
    int32_t terms = 0;
  };
  std::vector<Open> chains_;  // all empty between calls
};

// Each destination holds its own chain. Returns false if one has more terms than its count can
// hold.
template <class T>
bool add_onto_zeros(const ScatterArgs<T>& args, int64_t line, std::vector<std::uint8_t>& counts) {
  static_assert(UINT8_MAX <= kChainLength);
  const int64_t* index = args.index.line(line);
  const T* source = args.source.line(line);
  T* out = args.out.line(line);
  const auto [terms, index_stride] = args.index.along[0];
  const int64_t source_stride = args.source.along[0].stride;
  counts.assign(args.out.along[0].size, 0);
  std::uint8_t* count = counts.data();
  std::fill_n(out, counts.size(), T(0));
  for (int64_t i = 0; i < terms; ++i) {
    const int64_t destination = index[i * index_stride];
    out[destination] += source[i * source_stride];
    if (++count[destination] == 0) return false;
  }
  return true;
}

}  // namespace

template <class T>
bool try_run(const Machine& machine, const ScatterOntoZerosArgs<T>& args) {
  const ScatterArgs<T>& scatter = args.scatter;
  const auto [destinations, stride] = scatter.out.along[0];
  if (machine.simd == nullptr || stride != 1) return false;
  parallel_ranges(machine.pool, scatter.index.lines.count(), destinations,
                  [&](int64_t begin, int64_t end) {
                    std::vector<std::uint8_t> counts;
                    Groups groups;
                    for (int64_t line = begin; line < end; ++line) {
                      if (add_onto_zeros(scatter, line, counts)) continue;
                      std::fill_n(scatter.out.line(line), counts.size(), T(0));
                      scatter_groups(machine, scatter, line, groups);
                    }
                  });
  return true;
}

template <class T>
void run(const Machine& machine, const ScatterArgs<T>& args) {
  const int64_t terms = args.index.along[0].size;
  if (terms * args.width == 0 || args.out.along[0].size == 0) return;
  parallel_ranges(machine.pool, args.index.lines.count(), 4 * terms * args.width,
                  [&](int64_t begin, int64_t end) {
                    const bool single =
                        machine.simd != nullptr && args.width == 1 &&
                        args.out.along[0].size <= kSparseRatio * terms * (end - begin);
                    Groups groups;
                    OpenChains<T> chains;
                    for (int64_t line = begin; line < end; ++line) {
                      if (single && chains.scatter(args, line)) continue;
                      scatter_groups(machine, args, line, groups);
                    }
                  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, ScatterArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, ScatterOntoZerosArgs)

}  // namespace samebits::cpu

// Sorting and selection by integer keys. The threads share the lines.
//
// A whole line takes a radix sort over the bits in which its keys differ. The first few of a line
// pass through a threshold, and one rank is found from a histogram, so neither sorts the rest.
#include <bit>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "cpu/buffer.h"
#include "cpu/kernels.h"
#include "spec/ordering.h"

namespace samebits::cpu {
namespace {

constexpr int kMostDigitBits = 11;

template <class T>
class LineSorter {
 public:
  using Key = std::make_unsigned_t<BitsOf<T>>;

  struct Entry {
    Key key;
    uint32_t position;

    bool operator<(const Entry& other) const {
      return key < other.key || (key == other.key && position < other.position);
    }
  };

  LineSorter(int64_t length, bool descending)
      : length_(length),
        flip_(descending ? ~kSignBit : kSignBit),
        memory_(allocate<Entry>(2 * length)) {}

  // At least the first `count` entries of the stable order. They last until the next call.
  const Entry* first_of(const T* x, int64_t count) {
    return 16 * count < length_ ? best_of(x, count) : sorted(x);
  }

  int64_t position_of(const T* x, Statistic statistic, int64_t rank) {
    if (statistic == Statistic::mode) return first_of_longest_run(sorted(x));
    if (statistic != Statistic::rank) {
      const int64_t nans = std::count_if(x, x + length_, [](T value) { return std::isnan(value); });
      const bool is_nan = nans > 0 && statistic == Statistic::median;
      rank = is_nan ? length_ - 1 : (length_ - 1 - nans) / 2;
    }
    const std::span<Entry> near = candidates_for(x, rank);
    std::nth_element(near.begin(), near.begin() + rank, near.end());
    // The equal keys that come earlier in the line are now before it.
    Entry first = near[rank];
    for (const Entry& entry : near.first(rank)) {
      if (entry.key == first.key) first = std::min(first, entry);
    }
    return first.position;
  }

 private:
  static constexpr Key kSignBit = Key{1} << (8 * sizeof(Key) - 1);

  // The keys less the smallest, in this many bits.
  struct KeyRange {
    Key least;
    int bits;
  };

  Key key_of(T value) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<Key>(value) ^ flip_;
    } else {
      return static_cast<Key>(SortKeys<T>::of(value)) ^ flip_;
    }
  }

  Entry entry_at(const T* x, int64_t i) const { return {key_of(x[i]), static_cast<uint32_t>(i)}; }

  KeyRange range_of(const T* x) const {
    Key least = std::numeric_limits<Key>::max();
    Key most = 0;
    for (int64_t i = 0; i < length_; ++i) {
      least = std::min(least, key_of(x[i]));
      most = std::max(most, key_of(x[i]));
    }
    return {least, static_cast<int>(std::bit_width(most - least))};
  }

  // A table of counts should cost less than the line.
  int digit_bits() const {
    return std::clamp(static_cast<int>(std::bit_width<uint64_t>(length_)) - 2, 4, kMostDigitBits);
  }

  const Entry* sorted(const T* x) {
    Entry* entries = memory_.get();
    Entry* spare = entries + length_;
    for (int64_t i = 0; i < length_; ++i) entries[i] = entry_at(x, i);
    const KeyRange range = range_of(x);
    const int64_t passes = ceil_div(range.bits, digit_bits());
    if (passes > static_cast<int64_t>(std::bit_width<uint64_t>(length_))) {
      std::sort(entries, entries + length_);
      return entries;
    }
    for (int64_t pass = 0; pass < passes; ++pass) {
      const int64_t bits = ceil_div(range.bits, passes);
      const auto digit = [least = range.least, shift = pass * bits, bits](const Entry& entry) {
        return (entry.key - least) >> shift & ((Key{1} << bits) - 1);
      };
      counts_.assign(std::size_t{1} << bits, 0);
      for (const Entry& entry : std::span(entries, length_)) ++counts_[digit(entry)];
      std::exclusive_scan(counts_.begin(), counts_.end(), counts_.begin(), uint32_t{0});
      for (const Entry& entry : std::span(entries, length_)) spare[counts_[digit(entry)]++] = entry;
      std::swap(entries, spare);
    }
    return entries;
  }

  // Keeps up to twice as many as are wanted, and then drops the worse half.
  const Entry* best_of(const T* x, int64_t count) {
    Entry* best = memory_.get();
    int64_t kept = 0;
    for (; kept < 2 * count; ++kept) best[kept] = entry_at(x, kept);
    for (int64_t i = kept; i < length_;) {
      std::nth_element(best, best + count - 1, best + kept);
      const Key threshold = best[count - 1].key;
      for (kept = count; i < length_ && kept < 2 * count; ++i) {
        if (key_of(x[i]) < threshold) best[kept++] = entry_at(x, i);
      }
    }
    std::sort(best, best + kept);
    return best;
  }

  // The entries that share their leading digit with the one of that rank, which becomes its rank
  // among them.
  std::span<Entry> candidates_for(const T* x, int64_t& rank) {
    const KeyRange range = range_of(x);
    const int shift = std::max(range.bits - digit_bits(), 0);
    const auto digit = [&](int64_t i) { return (key_of(x[i]) - range.least) >> shift; };
    counts_.assign(std::size_t{1} << digit_bits(), 0);
    for (int64_t i = 0; i < length_; ++i) ++counts_[digit(i)];
    Key wanted = 0;
    while (rank >= counts_[wanted]) rank -= counts_[wanted++];
    Entry* next = memory_.get();
    for (int64_t i = 0; i < length_; ++i) {
      if (digit(i) == wanted) *next++ = entry_at(x, i);
    }
    return {memory_.get(), next};
  }

  int64_t first_of_longest_run(const Entry* entries) const {
    int64_t best = 0;
    for (int64_t i = 1, start = 0, longest = 0; i < length_; ++i) {
      start = entries[i].key == entries[i - 1].key ? start : i;
      best = i - start > longest ? start : best;
      longest = std::max(longest, i - start);
    }
    return entries[best].position;
  }

  int64_t length_;
  Key flip_;
  Buffer<Entry> memory_;
  std::vector<uint32_t> counts_;
};

// Calls use(sorter, elements, line) for each line.
template <class T, class Use>
bool for_each_line(const Machine& machine, const OrderedLines<T>& in, bool descending,
                   const Use& use) {
  if (machine.simd == nullptr || in.length > INT32_MAX) return false;
  parallel_ranges(machine.pool, in.lines, 16 * in.length, [&](int64_t begin, int64_t end) {
    LineSorter<T> sorter(in.length, descending);
    for (int64_t line = begin; line < end; ++line) use(sorter, in.x + line * in.length, line);
  });
  return true;
}

}  // namespace

template <class T>
bool try_run(const Machine& machine, const SortArgs<T>& args) {
  if (args.count == 0) return true;
  return for_each_line(
      machine, args.in, args.descending, [&](LineSorter<T>& sorter, const T* x, int64_t line) {
        const auto* entries = sorter.first_of(x, args.count);
        std::transform(entries, entries + args.count, args.positions + line * args.count,
                       [](const auto& entry) { return entry.position; });
      });
}

template <class T>
bool try_run(const Machine& machine, const StatisticArgs<T>& args) {
  return for_each_line(machine, args.in, false,
                       [&](LineSorter<T>& sorter, const T* x, int64_t line) {
                         args.positions[line] = sorter.position_of(x, args.statistic, args.rank);
                       });
}

SAMEBITS_KEY_TYPES(SAMEBITS_CPU_FUSED_KERNEL, SortArgs)
SAMEBITS_KEY_TYPES(SAMEBITS_CPU_FUSED_KERNEL, StatisticArgs)

}  // namespace samebits::cpu

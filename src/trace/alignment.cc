#include "trace/alignment.h"

#include <algorithm>
#include <array>
#include <future>

namespace samebits::trace {
namespace {

// Together these keep a comparison under 1 GB.
constexpr std::size_t kMaxCompared = 1 << 24;
constexpr std::size_t kMaxUnmatched = 1 << 21;

bool advance_to_op(Reader& reader, Survey& survey) {
  for (Record record = reader.next();; record = reader.next()) {
    survey.add(reader, record);
    if (record == Record::op || record == Record::end) return record == Record::op;
  }
}

Mark mark_of(const Reader& reader) { return {reader.op(), reader.ops(), reader.steps()}; }

// A sorted list, with an index by the digests' top bits.
class WorkSet {
 public:
  explicit WorkSet(std::vector<uint64_t> works) : works_(std::move(works)) {
    std::sort(works_.begin(), works_.end());
    while (shift_ > 42 && (works_.size() >> (64 - shift_)) > 4) --shift_;
    starts_.assign((std::size_t{1} << (64 - shift_)) + 1, 0);
    for (const uint64_t work : works_) ++starts_[(work >> shift_) + 1];
    for (std::size_t i = 1; i < starts_.size(); ++i) starts_[i] += starts_[i - 1];
  }

  bool contains(uint64_t work) const {
    const uint32_t* range = &starts_[work >> shift_];
    return std::binary_search(works_.begin() + range[0], works_.begin() + range[1], work);
  }

 private:
  std::vector<uint64_t> works_;
  std::vector<uint32_t> starts_;
  int shift_ = 63;
};

// From the reader's current op, if it has one, to its end.
WorkSet remaining_work(Reader& reader, bool has_op, Survey& survey) {
  std::vector<uint64_t> works;
  for (; has_op; has_op = advance_to_op(reader, survey)) {
    if (works.size() < kMaxCompared) works.push_back(mark_of(reader).work);
  }
  return WorkSet(std::move(works));
}

int64_t latest_parent(const Op& op, uint64_t index, const std::vector<Unmatched>& list) {
  int64_t parent = kNone;
  for (const Value& input : op.inputs) {
    if (input.age == 0 || input.age > index) continue;
    const auto found = std::partition_point(
        list.begin(), list.end(), [&](const Mark& mark) { return mark.index < index - input.age; });
    if (found != list.end() && found->index == index - input.age) {
      parent = std::max<int64_t>(parent, found - list.begin());
    }
  }
  return parent;
}

// Returns whether all fitted.
bool collect(const Chain& chain, uint64_t first_op, uint64_t last_step, const WorkSet& other,
             std::vector<Unmatched>& list) {
  Reader reader(chain);
  for (Record record = reader.next(); record != Record::end; record = reader.next()) {
    if (reader.steps() > last_step) break;
    if (record != Record::op || reader.ops() < first_op) continue;
    if (list.size() == kMaxUnmatched || reader.ops() - first_op >= kMaxCompared) return false;
    const Mark mark = mark_of(reader);
    if (!other.contains(mark.work))
      list.push_back({mark, latest_parent(reader.op(), mark.index, list)});
  }
  return true;
}

// Pairs the ops of each site in order.
void pair_by(uint64_t Mark::*site, std::vector<Unmatched>& first, std::vector<Unmatched>& second) {
  const auto unpaired_by_site = [&](const std::vector<Unmatched>& list) {
    std::vector<std::pair<uint64_t, int64_t>> entries;
    for (int64_t i = 0; i < std::ssize(list); ++i) {
      if (list[i].partner == kNone) entries.emplace_back(list[i].*site, i);
    }
    std::sort(entries.begin(), entries.end());
    return entries;
  };
  const auto as = unpaired_by_site(first);
  const auto bs = unpaired_by_site(second);
  for (auto a = as.begin(), b = bs.begin(); a != as.end() && b != bs.end();) {
    if (a->first != b->first) {
      ++(a->first < b->first ? a : b);
      continue;
    }
    first[a->second].partner = b->second;
    second[b++->second].partner = a++->second;
  }
}

// Runs body(0) and body(1) side by side.
template <class Body>
auto for_both(Body body) {
  auto second = std::async(std::launch::async, body, 1);
  auto first = body(0);
  return std::array{std::move(first), second.get()};
}

}  // namespace

Alignment align(const Chain& first, const Chain& second) {
  Alignment result;
  Reader readers[] = {Reader(first), Reader(second)};
  // Runs that agree op for op need no memory.
  bool has_op[2];
  do {
    for (const int run : {0, 1}) has_op[run] = advance_to_op(readers[run], result.surveys[run]);
  } while (has_op[0] && has_op[1] && mark_of(readers[0]).work == mark_of(readers[1]).work);
  const uint64_t prefix = readers[0].ops();
  {
    const auto works = for_both(
        [&](int run) { return remaining_work(readers[run], has_op[run], result.surveys[run]); });
    const std::vector<uint64_t>& a = result.surveys[0].fingerprints;
    const std::vector<uint64_t>& b = result.surveys[1].fingerprints;
    result.equal_steps = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
    result.steps_differ = result.equal_steps < std::min(a.size(), b.size());
    if (!has_op[0] && !has_op[1]) return result;
    if (result.surveys[0].is("light") || result.surveys[1].is("light")) return result;
    const auto fitted = for_both([&](int run) {
      return collect(run == 0 ? first : second, prefix, result.equal_steps, works[1 - run],
                     result.unmatched[run]);
    });
    result.overflowed = !fitted[0] || !fitted[1];
  }
  pair_by(&Mark::site, result.unmatched[0], result.unmatched[1]);
  pair_by(&Mark::loose_site, result.unmatched[0], result.unmatched[1]);
  return result;
}

}  // namespace samebits::trace

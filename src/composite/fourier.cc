#include "composite/fourier.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "spec/for_each.h"

namespace samebits::composite {
namespace {

constexpr int64_t kMostScratchBytes = 1 << 28;

bool has_small_factors(int64_t length) {
  for (; length > 1; length /= next_radix(length)) {
    if (next_radix(length) > kLargestRadix) return false;
  }
  return true;
}

// The first length from `least` on whose factors are 2, 3 and 5.
int64_t smooth_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t fives = 1; fives < 2 * least; fives *= 5) {
    for (int64_t odd = fives; odd < 2 * least; odd *= 3) {
      const auto twos = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(least, odd)));
      best = lesser(best, odd * twos);
    }
  }
  return best;
}

template <class T>
void run_plan(const Device& device, const FourierArgs<T>& args, int64_t most_workers) {
  if (device.try_run(args)) return;
  const int64_t lines = args.x.lines.count();
  const int64_t values_each = 2 * args.plan.padded;
  const int64_t bytes_each = values_each * int64_t{sizeof(spec::Complex)};
  const int64_t workers = std::min({lines, most_workers, ceil_div(kMostScratchBytes, bytes_each)});
  const Scratch<spec::Complex> scratch(device, workers * values_each);
  for_each(device, workers, lines / workers * 32 * values_each,
           FourierLines<T>{args, workers, scratch.data});
}

// A plan, and the memory of its tables.
class FourierTables {
 public:
  FourierTables(const Device& device, FourierKind kind, int64_t length) : device_(device) {
    const bool is_real = kind == FourierKind::from_real || kind == FourierKind::to_real;
    const int64_t points = is_real && length % 2 == 0 ? length / 2 : length;
    const int64_t padded = has_small_factors(points) ? points : smooth_length(2 * points - 1);
    plan_ = {kind, length, points, padded, fill(roots_, padded, padded, false)};
    if (points != length) plan_.twists = fill(twists_, points + 1, length, false);
    if (padded == points) return;
    plan_.chirp = fill(chirp_, points, 2 * points, true);
    plan_.filter = make_filter();
  }

  const FourierPlan& plan() const { return plan_; }

 private:
  using Table = std::optional<Scratch<Root>>;

  const Root* fill(Table& table, int64_t count, int64_t period, bool is_chirp) {
    for_each(device_, count, 128,
             RootsOfUnity{period, is_chirp, table.emplace(device_, count).data});
    return table->data;
  }

  const Root* make_filter() {
    const int64_t padded = plan_.padded;
    Root* filter = filter_.emplace(device_, padded).data;
    for_each(device_, padded, 4, WrappedChirp{plan_.chirp, plan_.points, padded, filter});
    auto* parts = reinterpret_cast<double*>(filter);
    const Layout along{{padded, 2}};
    const FourierPlan whole{FourierKind::forward, padded, padded, padded, plan_.roots};
    run_plan<double>(
        device_, {whole, {parts, {}, along}, {parts, {}, along}, 1 / static_cast<double>(padded)},
        1);
    return filter_->data;
  }

  const Device& device_;
  FourierPlan plan_;
  Table roots_, twists_, chirp_, filter_;
};

}  // namespace

template <class T>
void transform(const Device& device, const Fourier<T>& fourier, int64_t most_workers) {
  if (fourier.x.lines.count() == 0) return;
  const FourierTables tables(device, fourier.kind, fourier.length);
  run_plan<T>(device, {tables.plan(), fourier.x, fourier.out, fourier.scale}, most_workers);
}

SAMEBITS_INSTANTIATE(transform)

}  // namespace samebits::composite

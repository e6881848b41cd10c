#include "arena.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "trace/digest.h"

namespace samebits::test {
namespace {

// AddressSanitizer sees stray reads too, if there are no guard elements to absorb them.
#ifdef SAMEBITS_SANITIZED
constexpr int64_t kGuard = 0;
#else
constexpr int64_t kGuard = 17;
#endif

constexpr float kSpecialValues[] = {kNan,       kInfinity, -kInfinity, 0.0F,   -0.0F, 0x1p-149F,
                                    -0x1p-130F, 0x1p-126F, 3e38F,      -3e38F, 1.0F,  -1.0F,
                                    0.5F,       -2.5F,     89.0F,      -104.0F};

}  // namespace

Arena::Arena(uint64_t seed, std::pmr::memory_resource* resource)
    : engine_(seed), resource_(resource) {
  constexpr uint32_t kRarities[] = {0, 0, 0, 4, 100, 3000};
  special_rarity_ = kRarities[between(0, 5)];
  tiny_ = one_in(12);
}

Arena::~Arena() = default;

int64_t Arena::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(word() % static_cast<uint64_t>(high - low + 1));
}

int64_t Arena::size(int64_t largest) {
  const auto bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(largest)));
  const int64_t power = int64_t{1} << between(0, bits - 1);
  const int64_t size = one_in(2) ? power + between(-1, 1) : between(power, 2 * power);
  return std::clamp<int64_t>(size, 1, largest);
}

std::vector<int64_t> Arena::sizes(int count, int64_t budget) {
  std::vector<int64_t> sizes;
  for (int i = 0; i < count; ++i) {
    sizes.push_back(size(budget));
    budget /= sizes.back();
    std::swap(sizes.back(), sizes[between(0, i)]);
  }
  return sizes;
}

float Arena::value() {
  const uint64_t bits = word();
  if (special_rarity_ > 0 && static_cast<uint32_t>(bits >> 32) % special_rarity_ == 0) {
    return kSpecialValues[bits % std::size(kSpecialValues)];
  }
  // Products of two tiny values are subnormal.
  const uint32_t exponent = (tiny_ ? 58 : 122) + (bits >> 24) % 8;
  return bit_cast<float>((static_cast<uint32_t>(bits) & 0x807fffffU) | exponent << 23);
}

Layout Arena::layout(const std::vector<int64_t>& sizes, Strides strides) {
  Layout layout;
  for (const int64_t size : sizes) layout.push({size, 0});
  if (strides == Strides::contiguous || one_in(3)) return layout.packed();
  std::vector<int> order(sizes.size());  // innermost first
  std::iota(order.rbegin(), order.rend(), 0);
  const int fixed = strides == Strides::adjacent_rows ? 1 : 0;
  for (int i = fixed; i < layout.rank; ++i) std::swap(order[i], order[between(fixed, i)]);
  int64_t stride = fixed == 0 && one_in(6) ? 2 : 1;
  for (const int d : order) {
    if (strides == Strides::any && one_in(6)) continue;
    layout[d].stride = stride;
    stride = stride * std::max<int64_t>(sizes[d], 1) + (one_in(4) ? between(1, 3) : 0);
  }
  return layout;
}

[[gnu::flatten]] void* Arena::memory(Type type, const Layout& layout) {
  const int64_t count = layout.count() == 0 ? 1 : layout.offset(layout.count() - 1) + 1;
  allocations_.push_back(
      {type, std::pmr::vector<std::byte>((count + 2 * kGuard) * bytes_of(type), resource_)});
  std::byte* first = allocations_.back().bytes.data() + kGuard * bytes_of(type);
  visit_type(type, [&]<class Stored>(Stored) {
    for (int64_t i = 0; i < count; ++i) {
      const auto stored = spec::narrow<Stored>(value());
      std::memcpy(first + i * sizeof(Stored), &stored, sizeof(Stored));
    }
  });
  return first;
}

void Arena::Allocation::check_guards() const {
  const int64_t guard = kGuard * bytes_of(type);
  const auto is_untouched = [](std::byte byte) { return byte == std::byte{0}; };
  const bool intact = std::all_of(bytes.begin(), bytes.begin() + guard, is_untouched) &&
                      std::all_of(bytes.end() - guard, bytes.end(), is_untouched);
  if (!intact) throw std::runtime_error("a kernel wrote outside its tensor");
}

uint64_t Arena::Allocation::digest() const {
  check_guards();
  const int64_t guard = kGuard * bytes_of(type);
  return trace::digest_elements({bytes.data() + guard,
                                 (std::ssize(bytes) - 2 * guard) / bytes_of(type), bytes_of(type),
                                 infinity_bits(type)});
}

std::vector<uint64_t> Arena::digests() const {
  std::vector<uint64_t> digests;
  digests.reserve(allocations_.size());
  for (const Allocation& allocation : allocations_) digests.push_back(allocation.digest());
  return digests;
}

std::optional<std::size_t> Arena::first_difference(const Arena& other) const {
  const auto agree = [](const Allocation& a, const Allocation& b) {
    a.check_guards();
    // Comparing bytes is much quicker, and settles all but NaNs.
    return a.bytes.size() == b.bytes.size() &&
           (std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) == 0 ||
            a.digest() == b.digest());
  };
  const auto [own, others] =
      std::mismatch(allocations_.begin(), allocations_.end(), other.allocations_.begin(),
                    other.allocations_.end(), agree);
  if (own == allocations_.end() && others == other.allocations_.end()) return std::nullopt;
  return own - allocations_.begin();
}

}  // namespace samebits::test

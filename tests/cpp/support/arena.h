// Seeded test data. One seed gives the same shapes, strides and values on every platform.
// Draw in separate statements or braced lists: the order of a call's arguments is unspecified.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <optional>
#include <random>
#include <vector>

#include "spec/element_type.h"
#include "spec/layout.h"

namespace samebits::test {

// All the memory that one case touches, inputs and gaps included, so that comparing two arenas also
// finds stray writes.
class Arena {
 public:
  explicit Arena(uint64_t seed,
                 std::pmr::memory_resource* resource = std::pmr::get_default_resource());
  // Not inline: without full optimisation, destroying a vector visits each of its bytes.
  ~Arena();
  Arena(Arena&&) = default;

  uint64_t word() { return engine_(); }
  int64_t between(int64_t low, int64_t high);
  bool one_in(int64_t n) { return between(1, n) == 1; }
  // From 1 to `largest`: small as often as large, and often next to a power of two.
  int64_t size(int64_t largest);
  // Sizes whose product is at most `budget`.
  std::vector<int64_t> sizes(int count, int64_t budget);
  // In some cases, now and then a NaN, an infinity, a signed zero or a subnormal.
  float value();

  enum class Strides : std::uint8_t {
    contiguous,
    adjacent_rows,  // any, but the last is 1
    distinct,       // any order, with gaps
    any,            // and repeats
  };

  Layout layout(const std::vector<int64_t>& sizes, Strides strides);
  void* memory(Type type, const Layout& layout);

  template <class T = float>
  View<T> tensor(const std::vector<int64_t>& sizes, Strides strides = Strides::distinct) {
    const Layout chosen = layout(sizes, strides);
    return {static_cast<T*>(memory(type_of<T>(), chosen)), chosen};
  }

  template <class T = float>
  T* array(int64_t count) {
    return tensor<T>({count}, Strides::contiguous).data;
  }

  // One for each allocation. All NaNs count as one value.
  std::vector<uint64_t> digests() const;
  // The first allocation whose digest is not the other arena's, if there is one.
  std::optional<std::size_t> first_difference(const Arena& other) const;

 private:
  struct Allocation {
    Type type;
    std::pmr::vector<std::byte> bytes;

    void check_guards() const;
    uint64_t digest() const;
  };

  std::mt19937_64 engine_;
  std::pmr::memory_resource* resource_;
  uint32_t special_rarity_;
  bool tiny_;
  std::vector<Allocation> allocations_;
};

}  // namespace samebits::test

// A tensor's digest, for recordings. It is a sum of integers, so threads may add their parts in any
// order.
#include "spec/digest.h"

#include <atomic>
#include <numeric>

#include "cpu/cursor.h"
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kDigestChunk = 2048;

// The same walk through memory and through the logical positions, innermost where memory is
// nearest.
struct Walk {
  Layout memory;
  Layout positions;

  explicit Walk(const Layout& given) {
    const Layout layout = given.merged();
    const Layout packed = layout.packed();
    int order[kMaxRank];
    std::iota(order, order + layout.rank, 0);
    const auto distance = [&](int d) {
      return layout[d].stride == 0 ? INT64_MAX : layout[d].stride;
    };
    std::stable_sort(order, order + layout.rank,
                     [&](int a, int b) { return distance(a) > distance(b); });
    for (int i = 0; i < layout.rank; ++i) {
      memory.push(layout[order[i]]);
      positions.push(packed[order[i]]);
    }
  }
};

template <class Bits>
uint64_t digest_run(const Simd& simd, const DigestArgs& args, const Cursor& memory,
                    const Cursor& positions, int64_t count) {
  constexpr uint32_t kWords = sizeof(Bits) == 8 ? 2 : 1;
  const Bits* from = static_cast<const Bits*>(args.data) + memory.offset();
  const uint32_t phase =
      (static_cast<uint32_t>(positions.offset()) * kWords + 1) * spec::kDigestStep;
  const uint32_t step = static_cast<uint32_t>(positions.stride()) * kWords * spec::kDigestStep;
  const int64_t stride = memory.stride();
  const uint64_t infinity_bits = args.infinity_bits;
  if (sizeof(Bits) == 4 && stride == 1) {
    return simd.digest_run(from, count, infinity_bits != 0, phase, step);
  }
  uint64_t sum = 0;
  for (uint32_t half = 0; half < kWords; ++half) {
    uint32_t words[kDigestChunk];
    for (int64_t i = 0; i < count; ++i) {
      Bits bits;
      std::memcpy(&bits, from + i * stride, sizeof(bits));
      words[i] =
          static_cast<uint32_t>(uint64_t{spec::canonical_bits(bits, infinity_bits)} >> 32 * half);
    }
    sum += simd.digest_run(words, count, false, phase + half * spec::kDigestStep, step);
  }
  return sum;
}

template <class Bits>
void digest_as(const Machine& machine, const DigestArgs& args) {
  const Walk walk(args.layout);
  std::atomic<uint64_t> total = 0;
  parallel_ranges(machine.pool, args.layout.count(), 1, [&](int64_t begin, int64_t end) {
    uint64_t sum = 0;
    Cursor memory(walk.memory, begin);
    Cursor positions(walk.positions, begin);
    for (int64_t count = 1; begin < end; begin += count) {
      if (machine.simd == nullptr) {
        sum += spec::digest_element<Bits>(args, begin);
        continue;
      }
      count = lesser(memory.run(), end - begin);
      if (sizeof(Bits) != 4 || memory.stride() != 1) count = lesser(count, kDigestChunk);
      sum += digest_run<Bits>(*machine.simd, args, memory, positions, count);
      memory.advance(count);
      positions.advance(count);
    }
    total += sum;
  });
  *args.out = total;
}

}  // namespace

void run(const Machine& machine, const DigestArgs& args) {
  switch (args.bytes) {
    case 1: return digest_as<std::uint8_t>(machine, args);
    case 2: return digest_as<std::uint16_t>(machine, args);
    case 4: return digest_as<uint32_t>(machine, args);
    default: return digest_as<uint64_t>(machine, args);
  }
}

}  // namespace samebits::cpu

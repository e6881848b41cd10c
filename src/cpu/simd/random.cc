// Uniform and normal fills. Each lane runs Philox on a counter of its own, and the four words of
// each counter are interleaved as they are stored.
#include <algorithm>

#include "cpu/simd/loops.h"
#include "cpu/simd/words.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

constexpr int64_t kBatch = int64_t{4} * kLanes<float>;

// `counter` is a multiple of kLanes, so its high word is the same in every lane.
void random_batch(bool normal, uint64_t key, int64_t counter, float* out) {
  Ints words[4] = {lane_numbers() + static_cast<int32_t>(counter),
                   static_cast<int32_t>(counter >> 32), 0, 0};
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < spec::kPhiloxRounds; ++round) {
    Ints high0, low0, high1, low1;
    multiply_wide(words[0], static_cast<int32_t>(spec::kPhiloxMultiplier0), high0, low0);
    multiply_wide(words[2], static_cast<int32_t>(spec::kPhiloxMultiplier1), high1, low1);
    words[0] = high1 ^ words[1] ^ static_cast<int32_t>(key0);
    words[2] = high0 ^ words[3] ^ static_cast<int32_t>(key1);
    words[1] = low1;
    words[3] = low0;
    key0 += spec::kPhiloxKeyStep0;
    key1 += spec::kPhiloxKeyStep1;
  }
  Floats values[4];
  for (int i = 0; i < 4; ++i) {
    values[i] = normal ? standard_normal(words[i]) : unit_uniform(words[i]);
  }
  store_interleaved(out, values);
}

// From the low halves of two lanes.
SAMEBITS_INLINE Doubles open_uniform(Words low, Words high) {
  constexpr uint64_t kHalf = 0xffffffff;
  return fma(to_double(high & kHalf), 0x1p-32, to_double((low & kHalf) >> 11 | 1) * 0x1p-53);
}

}  // namespace

// Each word of a counter is the low half of a lane, and nothing reads the high half.
void wide_uniforms(uint64_t key, int64_t first, uint32_t attempt, int64_t count, double* u,
                   double* v) {
  for (int64_t i = 0; i < count; i += kLanes<double>) {
    const Words element = count_from(first + i);
    Words words[4] = {element, element >> 32, attempt, uint64_t{0}};
#pragma GCC unroll 10
    for (uint64_t round = 0; round < spec::kPhiloxRounds; ++round) {
      const Words product0 = multiply_halves(words[0], spec::kPhiloxMultiplier0);
      const Words product1 = multiply_halves(words[2], spec::kPhiloxMultiplier1);
      words[0] = (product1 >> 32) ^ words[1] ^ (key + round * spec::kPhiloxKeyStep0);
      words[2] = (product0 >> 32) ^ words[3] ^ ((key >> 32) + round * spec::kPhiloxKeyStep1);
      words[1] = product1;
      words[3] = product0;
    }
    store(u + i, open_uniform(words[0], words[1]));
    store(v + i, open_uniform(words[2], words[3]));
  }
}

void random(bool normal, uint64_t key, int64_t first, int64_t count, float* out) {
  const int64_t end = first + count;
  for (int64_t at = first - first % kBatch; at < end; at += kBatch) {
    if (at >= first && at + kBatch <= end) {
      random_batch(normal, key, at / 4, out + (at - first));
      continue;
    }
    float batch[kBatch];
    random_batch(normal, key, at / 4, batch);
    const int64_t begin = std::max(at, first);
    std::copy(batch + (begin - at), batch + lesser(kBatch, end - at), out + (begin - first));
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

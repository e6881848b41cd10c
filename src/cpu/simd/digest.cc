// The digest of a run of words.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

DigestSums digest_run(const void* words, int64_t count, bool floats, uint32_t phase,
                      uint32_t step) {
  const auto* from = static_cast<const float*>(words);
  Ints phases = lane_numbers() * static_cast<int32_t>(step) + static_cast<int32_t>(phase);
  const Ints advance = static_cast<int32_t>(step * static_cast<uint32_t>(kLanes));
  Ints highs = 0;
  Ints lows = 0;
  for (int64_t i = 0; i < count; i += kLanes, phases = phases + advance) {
    Floats word = load(from + i, count - i);
    if (floats) word = select(is_nan(word), from_bits(INT32_MAX), word);
    const Ints mixed =
        (phases ^ shift_in_zeros(phases, 15)) * static_cast<int32_t>(spec::kDigestMixer);
    Ints high, low;
    multiply_wide(to_bits(word), (mixed ^ shift_in_zeros(mixed, 13)) | 1, high, low);
    highs = highs + high;
    lows = lows + low;
  }
  return {sum_of_lanes(highs), sum_of_lanes(lows)};
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

// The inner loop of cpu/digest.cc: spec/digest.h's sum over a run of adjacent 32-bit words.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

uint64_t digest_run(const void* words, int64_t count, bool floats, uint32_t phase, uint32_t step) {
  const auto* from = static_cast<const float*>(words);
  Ints phases = lane_numbers() * static_cast<int32_t>(step) + static_cast<int32_t>(phase);
  const Ints advance = static_cast<int32_t>(step * static_cast<uint32_t>(kLanes<float>));
  ProductSum sum;
  for (int64_t i = 0; i < count; i += kLanes<float>, phases = phases + advance) {
    __builtin_prefetch(from + lesser(i + 512, count));
    Floats word = load(from + i, count - i);
    if (floats) word = select(is_nan(word), from_bits(INT32_MAX), word);
    const Ints mixed =
        (phases ^ shift_in_zeros(phases, 15)) * static_cast<int32_t>(spec::kDigestMixer);
    sum.add(to_bits(word), (mixed ^ shift_in_zeros(mixed, 13)) | 1);
  }
  return sum.total();
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END

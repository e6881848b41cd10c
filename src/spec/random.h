// Random fills: Philox4x32-10 (Salmon et al., 2011) expands one 64-bit key.
#pragma once

#include "spec/functions.h"

namespace samebits {

enum class Distribution : std::uint8_t {
  uniform,    // float32 in [0, 1)
  normal,     // float32, standard
  bernoulli,  // one byte: 1 where the uniform value is below `probability`
};

// A kernel in a CUDA graph finds its key in memory, where each replay puts a new one.
class RandomKey {
 public:
  RandomKey(uint64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  static RandomKey stored_at(const uint64_t* address) {
    RandomKey key;
    key.stored_ = address;
    return key;
  }

  // Only in a kernel.
  SAMEBITS_INLINE uint64_t get() const { return stored_ == nullptr ? value_ : *stored_; }

 private:
  uint64_t value_;
  const uint64_t* stored_ = nullptr;
};

// Fills `count` contiguous elements.
struct RandomArgs {
  Distribution distribution;
  RandomKey key;
  int64_t count;
  void* out;
  float probability = 0;
};

namespace spec {

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxMultiplier0 = 0xd2511f53;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xcd9e8d57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9e3779b9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xbb67ae85;

struct PhiloxBlock {
  uint32_t words[4];
};

SAMEBITS_INLINE PhiloxBlock philox(uint64_t key, PhiloxBlock block) {
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxMultiplier0} * block.words[0];
    const uint64_t second = uint64_t{kPhiloxMultiplier1} * block.words[2];
    block = {
        {static_cast<uint32_t>(second >> 32) ^ block.words[1] ^ key0, static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32) ^ block.words[3] ^ key1, static_cast<uint32_t>(first)}};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return block;
}

// Element i takes word i % 4 of counter i / 4.
SAMEBITS_INLINE int32_t random_word(uint64_t key, int64_t element) {
  const auto counter = static_cast<uint64_t>(element / 4);
  const PhiloxBlock block{{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32)}};
  return static_cast<int32_t>(philox(key, block).words[element % 4]);
}

SAMEBITS_INLINE void random_element(const RandomArgs& args, int64_t i) {
  const int32_t word = random_word(args.key.get(), i);
  if (args.distribution == Distribution::bernoulli) {
    static_cast<std::uint8_t*>(args.out)[i] = unit_uniform(word) < args.probability ? 1 : 0;
  } else {
    static_cast<float*>(args.out)[i] =
        args.distribution == Distribution::normal ? standard_normal(word) : unit_uniform(word);
  }
}

}  // namespace spec
}  // namespace samebits

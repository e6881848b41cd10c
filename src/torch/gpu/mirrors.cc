#include "torch/gpu/mirrors.h"

#include <ATen/CPUGeneratorImpl.h>

#include <deque>

namespace samebits::bridge {
namespace {

// A GPU generator's state is a seed and an offset, which is a multiple of 4. We count in the offset
// the words that a CPU generator with that seed has given, so the script's own get_state, set_state
// and manual_seed keep working.
constexpr std::uint64_t kOffsetPerWord = 4;

struct Mirror {
  std::uint64_t seed;
  std::uint64_t words;
  at::Generator generator;
};

// They save replaying the words.
std::deque<Mirror>& recent_mirrors() {
  static auto* const instance = new std::deque<Mirror>;
  return *instance;
}

at::CPUGeneratorImpl& twister_of(const at::Generator& generator) {
  return *generator.get<at::CPUGeneratorImpl>();
}

Mirror take_mirror(std::uint64_t seed, std::uint64_t words) {
  std::deque<Mirror>& recent = recent_mirrors();
  const auto found = std::find_if(recent.begin(), recent.end(), [&](const Mirror& mirror) {
    return mirror.seed == seed && mirror.words == words;
  });
  if (found != recent.end()) {
    Mirror mirror = std::move(*found);
    recent.erase(found);
    return mirror;
  }
  Mirror mirror{seed, words, at::detail::createCPUGenerator(seed)};
  for (std::uint64_t word = 0; word < words; ++word) twister_of(mirror.generator).random();
  return mirror;
}

std::uint64_t words_between(at::mt19937 engine, const at::mt19937_data_pod& end) {
  constexpr int kRound = at::MERSENNE_STATE_N;
  std::uint64_t words = 0;
  for (int step = (engine.data().left_ - end.left_ + kRound) % kRound;; step = kRound) {
    for (int i = 0; i < step; ++i) engine();
    words += step;
    if (engine.data().state_ == end.state_) return words;
  }
}

}  // namespace

void draw_from_mirror(at::Generator own, c10::function_ref<void(const at::Generator&)> draw) {
  Mirror mirror = take_mirror(own.current_seed(), own.get_offset() / kOffsetPerWord);
  const at::mt19937 before = twister_of(mirror.generator).engine();
  draw(mirror.generator);
  mirror.words += words_between(before, twister_of(mirror.generator).engine().data());
  {
    const std::lock_guard own_lock(own.mutex());
    own.set_offset(mirror.words * kOffsetPerWord);
  }
  recent_mirrors().push_back(std::move(mirror));
  if (recent_mirrors().size() > 256) recent_mirrors().pop_front();
}

}  // namespace samebits::bridge

#include "torch/accelerator/generators.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>

#include <deque>

#include "torch/accelerator/gpus.h"
#include "torch/random_stream.h"
#include "torch/verdict.h"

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

struct Mirrors {
  std::recursive_mutex mutex;
  std::deque<Mirror> recent;  // saves replaying the words
  std::optional<std::vector<std::uint64_t>> separate_seeds;
};

Mirrors& mirrors() {
  static auto* const instance = new Mirrors;
  return *instance;
}

at::CPUGeneratorImpl& twister_of(const at::Generator& generator) {
  return *generator.get<at::CPUGeneratorImpl>();
}

Mirror take_mirror(std::uint64_t seed, std::uint64_t words) {
  std::deque<Mirror>& recent = mirrors().recent;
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

template <class Draw>
void draw_from_mirror(at::Generator own, const Draw& draw) {
  const std::lock_guard lock(mirrors().mutex);
  Mirror mirror = take_mirror(own.current_seed(), own.get_offset() / kOffsetPerWord);
  const at::mt19937 before = twister_of(mirror.generator).engine();
  draw(mirror.generator);
  mirror.words += words_between(before, twister_of(mirror.generator).engine().data());
  {
    const std::lock_guard own_lock(own.mutex());
    own.set_offset(mirror.words * kOffsetPerWord);
  }
  mirrors().recent.push_back(std::move(mirror));
  if (mirrors().recent.size() > 256) mirrors().recent.pop_front();
}

bool is_separate(const at::Generator& gpu_default) {
  const std::uint64_t seed = gpu_default.current_seed();
  const std::lock_guard lock(mirrors().mutex);
  const auto& seeds = mirrors().separate_seeds;
  if (!seeds.has_value()) return seed != at::detail::getDefaultCPUGenerator().current_seed();
  return std::find(seeds->begin(), seeds->end(), seed) != seeds->end();
}

}  // namespace

void with_generator_for(c10::Device device, const std::optional<at::Generator>& given,
                        c10::function_ref<void(const std::optional<at::Generator>&)> draw) {
  if (device.is_cpu() || device.is_meta()) return draw(given);
  TORCH_CHECK(!open_gpu(device).backend->is_capturing(),
              "samebits: a random op cannot be captured in a CUDA graph, as every replay would "
              "repeat its numbers. Draw them outside the graph, or leave dropout off.");
  const bool is_given = given.has_value() && given->defined();
  if (is_given && given->device().is_cpu()) return draw(given);
  const at::Generator& gpu_default = at::globalContext().defaultGenerator(device);
  if (is_given && *given != gpu_default) return draw_from_mirror(*given, draw);
  if (!is_separate(gpu_default)) return draw(std::nullopt);
  Finding finding{Level::machine, "torch.cuda.manual_seed",
                  "gave the GPU a random stream of its own, so a CPU run would differ"};
  if (verdict().refuses(finding.level)) refuse(finding);
  verdict().lower(std::move(finding));
  draw_from_mirror(gpu_default, draw);
}

void set_separate_seeds(std::vector<std::uint64_t> seeds) {
  const std::lock_guard lock(mirrors().mutex);
  mirrors().separate_seeds = std::move(seeds);
}

bool python_seeds_gpus() {
  const std::lock_guard lock(mirrors().mutex);
  return mirrors().separate_seeds.has_value();
}

}  // namespace samebits::bridge

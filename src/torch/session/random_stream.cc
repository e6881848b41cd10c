#include "torch/session/random_stream.h"

#include <ATen/CPUGeneratorImpl.h>

#include "torch/session/gpu_draws.h"
#include "trace/twister.h"

namespace samebits::bridge {
namespace {

// PyTorch has a fixed list of slots, and leaves this one unused outside its own tests.
c10::DebugInfoKind slot() { return c10::DebugInfoKind::TEST_INFO_2; }

std::atomic<int> current_generation = 0;
std::atomic<StreamFinder> stream_finder = nullptr;

struct StreamGenerator final : at::CPUGeneratorImpl {
  std::unique_ptr<GpuDraws> gpu_draws;
};

}  // namespace

// PyTorch's own seeding keeps only 32 bits, too few to tell millions of streams apart.
void seed_with_key(const at::Generator& generator, std::uint64_t key) {
  at::mt19937_data_pod data{.seed_ = key, .left_ = 1, .seeded_ = true, .next_ = 0};
  trace::fill_twister(data.state_.data(), key);
  auto* impl = generator.get<at::CPUGeneratorImpl>();
  at::mt19937 engine = impl->engine();
  engine.set_data(data);
  impl->set_engine(engine);
  impl->set_next_float_normal_sample({});
  impl->set_next_double_normal_sample({});
}

at::Generator RandomStream::generator() {
  const std::lock_guard lock(mutex_);
  if (!generator_.defined()) generator_ = at::make_generator<StreamGenerator>();
  if (!std::exchange(seeded_, true)) {
    seed_with_key(generator_, key_);
    generator_.get<StreamGenerator>()->gpu_draws.reset();
  }
  return generator_;
}

void RandomStream::become(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  key_ = key;
  seeded_ = false;
}

void RandomStream::enter(void* owner) {
  owner_ = owner;
  generation_ = current_generation;
  scope_.emplace(slot(), shared_from_this());
}

bool RandomStream::exit() {
  scope_.reset();
  return owner_.exchange(nullptr) != nullptr;
}

RandomStream* RandomStream::current() {
  auto* stream = static_cast<RandomStream*>(c10::ThreadLocalDebugInfo::get(slot()));
  return stream != nullptr && stream->generation_ == current_generation ? stream : nullptr;
}

void* RandomStream::current_owner() {
  const RandomStream* stream = current();
  return stream == nullptr ? nullptr : stream->owner_.load();
}

void restart_default_stream(std::uint64_t key) {
  ++current_generation;
  seed_with_key(at::detail::getDefaultCPUGenerator(), key);
}

void set_stream_finder(StreamFinder finder) { stream_finder = finder; }

std::optional<at::Generator> callers_generator() {
  if (RandomStream* stream = RandomStream::current()) return stream->generator();
  const StreamFinder find = stream_finder;
  return find == nullptr ? std::nullopt : find();
}

bool is_default(const std::optional<at::Generator>& generator) {
  return !generator.has_value() || !generator->defined() ||
         *generator == at::detail::getDefaultCPUGenerator();
}

at::Generator generator_or_callers(const std::optional<at::Generator>& generator) {
  if (!is_default(generator)) return *generator;
  return callers_generator().value_or(at::detail::getDefaultCPUGenerator());
}

GpuDraws& gpu_draws_of(const at::Generator& generator) {
  std::unique_ptr<GpuDraws>& draws = generator.get<StreamGenerator>()->gpu_draws;
  if (draws == nullptr) draws = std::make_unique<GpuDraws>();
  return *draws;
}

std::uint64_t engine_digest(at::mt19937 engine) {
  const std::uint64_t first = engine();
  return first << 32 | engine() | 1;
}

std::uint64_t next_key(const at::Generator& generator) {
  auto* twister = at::check_generator<at::CPUGeneratorImpl>(generator);
  const std::lock_guard lock(twister->mutex_);
  return twister->random64();
}

}  // namespace samebits::bridge

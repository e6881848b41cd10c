#include "torch/session/gpu_draws.h"

#include <algorithm>

#include "torch/session/random_stream.h"
#include "trace/twister.h"

namespace samebits::bridge {
namespace {

// 16 MB of keys, and 10 MB of whole states.
constexpr std::size_t kMostKeys = std::size_t{1} << 21;
constexpr std::size_t kMostEngines = 4096;
constexpr std::size_t kMostSeeds = 4;
constexpr std::size_t kMostReadStates = 16384;

std::uint32_t take_raw_word(at::mt19937& engine) {
  engine();
  const at::mt19937_data_pod data = engine.data();
  return data.state_[data.next_ - 1];
}

at::Generator generator_with(const at::mt19937& engine) {
  at::Generator generator = at::detail::createCPUGenerator();
  generator.get<at::CPUGeneratorImpl>()->set_engine(engine);
  return generator;
}

}  // namespace

void DrawHistory::record(std::uint64_t draw, const at::mt19937& before, const at::mt19937& after) {
  if (draw < first_ || draw > end()) {
    forget_before(end());
    first_ = draw;
  }
  keys_.resize(draw - first_);
  engines_.erase(engines_.lower_bound(draw), engines_.end());
  at::mt19937 engine = before;
  keys_.push_back({take_raw_word(engine), take_raw_word(engine)});
  if (engine_digest(engine) != engine_digest(after)) engines_.emplace(draw, before);
  if (engines_.size() > kMostEngines) forget_before(engines_.begin()->first + 1);
  if (keys_.size() > kMostKeys) forget_before(first_ + 1);
}

std::optional<at::Generator> DrawHistory::replay(std::uint64_t draw) const {
  if (draw < first_ || draw >= end()) return {};
  if (engines_.contains(draw)) return generator_with(engines_.at(draw));
  // The op may be another one than before, and want more than the key.
  const KeyWords& words = keys_[draw - first_];
  at::mt19937_data_pod data{.left_ = at::MERSENNE_STATE_N + 1, .seeded_ = true, .next_ = 0};
  trace::fill_twister(data.state_.data(), std::uint64_t{words[0]} << 32 | words[1]);
  std::copy(words.begin(), words.end(), data.state_.begin());
  at::mt19937 engine;
  engine.set_data(data);
  return generator_with(engine);
}

void DrawHistory::forget_before(std::uint64_t draw) {
  keys_.erase(keys_.begin(), keys_.begin() + static_cast<std::ptrdiff_t>(draw - first_));
  engines_.erase(engines_.begin(), engines_.lower_bound(draw));
  first_ = draw;
}

void GpuDraws::note_read(const at::mt19937& stream) {
  const std::uint64_t digest = engine_digest(stream);
  const auto [entry, is_new] = read_states_.emplace(digest, anchors_);
  if (!is_new) {
    // The stream has been here before with other counts, and either may be restored with it.
    if (entry->second.counts != anchors_.counts) entry->second = {{}, true};
    return;
  }
  read_order_.push_back(digest);
  if (read_order_.size() <= kMostReadStates) return;
  read_states_.erase(read_order_.front());
  read_order_.pop_front();
}

void GpuDraws::note_restored(const at::mt19937& stream) {
  const auto found = read_states_.find(engine_digest(stream));
  if (found == read_states_.end()) return trust_next_counts();
  anchors_ = found->second;
}

bool GpuDraws::is_in_step(int gpu, DrawCount count) const {
  const DrawHistory* history = history_of(gpu, count.seed);
  const bool was_reached = count.draws <= (history == nullptr ? 0 : history->end());
  const auto anchor = anchors_.counts.find(gpu);
  if (anchor == anchors_.counts.end()) return was_reached || anchors_.is_foreign;
  // Where the stream alone has gone back, the GPU's draws repeat, as they would on the CPU.
  return count == anchor->second ||
         (count.seed == anchor->second.seed && count.draws > anchor->second.draws && was_reached);
}

bool GpuDraws::is_untouched(const at::mt19937& stream) const {
  return engine_digest(stream) == latest_digest_;
}

void GpuDraws::record(int gpu, DrawCount count, const at::mt19937& before,
                      const at::mt19937& after) {
  std::deque<DrawHistory>& histories = histories_[gpu];
  const auto has_seed = [&](const DrawHistory& history) { return history.seed() == count.seed; };
  const auto found = std::find_if(histories.begin(), histories.end(), has_seed);
  if (found == histories.end()) {
    if (histories.size() == kMostSeeds) histories.pop_front();
    histories.emplace_back(count.seed);
  } else {
    std::rotate(found, found + 1, histories.end());
  }
  histories.back().record(count.draws, before, after);
  anchors_.counts[gpu] = {count.seed, count.draws + 1};
  latest_digest_ = engine_digest(after);
}

std::optional<at::Generator> GpuDraws::replay(int gpu, DrawCount count) const {
  const DrawHistory* history = history_of(gpu, count.seed);
  return history == nullptr ? std::nullopt : history->replay(count.draws);
}

const DrawHistory* GpuDraws::history_of(int gpu, std::uint64_t seed) const {
  const auto found = histories_.find(gpu);
  if (found == histories_.end()) return nullptr;
  for (const DrawHistory& history : found->second) {
    if (history.seed() == seed) return &history;
  }
  return nullptr;
}

}  // namespace samebits::bridge

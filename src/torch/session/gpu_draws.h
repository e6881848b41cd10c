// What the GPUs have drawn from one random stream.
//
// A GPU draws from the CPU's stream, so that both give the same numbers, and its own generator only
// counts those draws. A script that restores both generators goes on with the stream. One that
// restores the GPU's alone expects its draws again, and gets them from the history kept here.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include <deque>
#include <map>
#include <unordered_map>

namespace samebits::bridge {

// A GPU generator's seed, and the draws that it has counted since.
struct DrawCount {
  std::uint64_t seed;
  std::uint64_t draws;

  bool operator==(const DrawCount&) const = default;
};

// The latest draws of one GPU under one seed.
class DrawHistory {
 public:
  explicit DrawHistory(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t seed() const { return seed_; }
  std::uint64_t end() const { return first_ + keys_.size(); }

  // Forgets any later draws.
  void record(std::uint64_t draw, const at::mt19937& before, const at::mt19937& after);
  // A generator that gives that draw's numbers again, unless it is forgotten.
  std::optional<at::Generator> replay(std::uint64_t draw) const;

 private:
  // The twister's next two words, from which it makes a key.
  using KeyWords = std::array<std::uint32_t, 2>;

  void forget_before(std::uint64_t draw);

  std::uint64_t seed_;
  std::uint64_t first_ = 0;
  std::deque<KeyWords> keys_;
  std::map<std::uint64_t, at::mt19937> engines_;  // for draws that took more than a key
};

class GpuDraws {
 public:
  // The script has read, restored or seeded the stream's CPU generator.
  void note_read(const at::mt19937& stream);
  void note_restored(const at::mt19937& stream);
  void note_seeded() { anchors_ = {}; }
  // Whatever count a GPU shows next belongs with the stream as it is.
  void trust_next_counts() { anchors_ = {{}, true}; }

  // Whether a GPU with that count takes its next draw from the stream.
  bool is_in_step(int gpu, DrawCount count) const;
  // Whether nothing has changed the stream since a GPU last drew from it.
  bool is_untouched(const at::mt19937& stream) const;

  void record(int gpu, DrawCount count, const at::mt19937& before, const at::mt19937& after);
  std::optional<at::Generator> replay(int gpu, DrawCount count) const;

  // For any stream but the main one: what stands for each GPU's default generator.
  std::map<int, at::Generator> generators;

 private:
  // The counts that belong with one state of the stream. A GPU that is not listed may have any that
  // its history reaches, or any at all if the state came from another process.
  struct Anchors {
    std::map<int, DrawCount> counts;
    bool is_foreign = false;
  };

  const DrawHistory* history_of(int gpu, std::uint64_t seed) const;

  Anchors anchors_;
  std::uint64_t latest_digest_ = 0;
  // By the digest of each state that the script has read.
  std::unordered_map<std::uint64_t, Anchors> read_states_;
  std::deque<std::uint64_t> read_order_;
  std::map<int, std::deque<DrawHistory>> histories_;  // a few seeds for each GPU
};

}  // namespace samebits::bridge

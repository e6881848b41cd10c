// The level that the run has reached, and what lowered it.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "samebits/samebits.h"
#include "torch/session/journal.h"

namespace samebits::bridge {

class SAMEBITS_API Verdict {
 public:
  // Returns the user's "file:line" on the calling thread, or nothing.
  using Locator = std::string (*)();

  void set_locator(Locator locator) { locator_ = locator; }
  void set_goal(Level level, bool strict);
  // Takes a descriptor as Journal does.
  void share(int descriptor);
  // It is told of each finding that `lower` records, before that returns.
  void set_relay(std::function<void(const Finding&)> relay);
  // Forgets the findings and the journal.
  void restart();

  Level goal() const { return goal_; }
  bool strict() const { return strict_; }
  bool refuses(Level level) const { return strict_ && level > goal_; }

  // Records the first of each kind of finding, with the user's line unless it has one, and says
  // so on stderr if it is below the goal.
  void lower(Finding finding);

  // Records what other ranks found, and have said already.
  void adopt(const std::vector<Finding>& findings);

  std::vector<Finding> findings();

  // The user's word that a third party's op keeps this level. It lasts as long as the process.
  void vouch(std::string op, Level level);
  std::optional<Level> vouched_level(const std::string& op);

 private:
  bool knows(const Finding& finding) const;
  void read_journal();

  std::atomic<Locator> locator_ = nullptr;
  std::atomic<Level> goal_ = Level::portable;
  std::atomic<bool> strict_ = false;
  std::mutex mutex_;
  std::vector<Finding> findings_;
  std::map<std::string, Level> vouched_;
  std::unique_ptr<Journal> journal_;
  std::function<void(const Finding&)> relay_;
};

SAMEBITS_API Verdict& verdict();

// Throws the error of strict mode.
[[noreturn]] SAMEBITS_API void refuse(const Finding& finding);

// With control characters replaced, so that a user's text cannot drive the terminal.
std::string printable(std::string text);

// "OP REASON (LOCATION)"
std::string describe(const Finding& finding);

}  // namespace samebits::bridge

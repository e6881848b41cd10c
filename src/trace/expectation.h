// Checks a running script against a recording, as each op and step comes.
#pragma once

#include <deque>

#include "trace/cause.h"
#include "trace/mark.h"

namespace samebits::trace {

class Expectation {
 public:
  explicit Expectation(Chain chain);

  // Whether the recording has ops to check.
  bool has_ops() const { return !light_; }
  const Settings& recorded_settings() const { return reader_.settings(); }

  // Each returns the cause if this is a difference. All throw Unreadable.
  std::optional<Cause> check(const Op& op);
  std::optional<Cause> check(const Step& step);

  struct Tally {
    uint64_t ops, steps;  // that matched
    uint64_t recorded_ops, recorded_steps;
    uint64_t steps_beyond;  // the recording's last
    bool cut_short;
  };
  Tally finish();

 private:
  struct Expected {
    Mark mark;
    Sighting sighting;
    bool seen = false;
  };

  void read_ahead();

  Reader reader_;
  Record next_;
  bool light_ = false;
  std::deque<Expected> window_;         // of the current step's ops
  std::optional<Sighting> extra_draw_;  // this run's first in the current step
  Tally tally_{};
};

}  // namespace samebits::trace

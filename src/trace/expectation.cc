#include "trace/expectation.h"

#include <algorithm>

namespace samebits::trace {
namespace {

// If the recording has more ops in a row that this run lacks, only the step's weights are checked.
constexpr std::size_t kWindow = 1 << 14;

}  // namespace

Expectation::Expectation(Chain chain) : reader_(std::move(chain)), next_(reader_.next()) {
  const auto light = reader_.settings().find("light");
  light_ = light != reader_.settings().end() && light->second == "yes";
}

void Expectation::read_ahead() {
  for (; next_ != Record::end && next_ != Record::step && window_.size() < kWindow;
       next_ = reader_.next()) {
    if (next_ != Record::op || reader_.op().has(Op::kSideThread)) continue;
    window_.push_back({{reader_.op(), reader_.ops(), reader_.steps()},
                       {reader_.op(), reader_.steps(), reader_.in_later_process()}});
  }
}

std::optional<Cause> Expectation::check(const Op& op) {
  // Another thread's ops have no fixed place. What they make is checked where it is used.
  if (op.has(Op::kSideThread) || tally_.steps_beyond > 0) return std::nullopt;
  read_ahead();
  const Mark mark(op, 0, tally_.steps);
  const auto first_unseen = [&](auto matches) {
    return std::ranges::find_if(window_,
                                [&](const Expected& e) { return !e.seen && matches(e.mark); });
  };
  auto found = first_unseen([&](const Mark& other) { return other.work == mark.work; });
  if (found == window_.end())
    found = first_unseen([&](const Mark& other) { return other.site == mark.site; });
  if (found == window_.end()) {
    if (op.has(Op::kDraws) && !extra_draw_.has_value()) extra_draw_.emplace(op, tally_.steps);
    return std::nullopt;
  }
  if (found->mark.contradicts(mark)) {
    Evidence evidence{.names = {"this run", "the recorded run"}};
    const auto skipped =
        first_unseen([&](const Mark& other) { return other.generator == mark.generator; });
    if (extra_draw_.has_value() && extra_draw_->generator == found->mark.generator) {
      evidence.extra_draw = extra_draw_;
    } else if (skipped < found) {
      evidence.extra_draw = skipped->sighting;
      evidence.extra_draw_run = 1;
    }
    return explain_pair({op, tally_.steps}, found->sighting, evidence);
  }
  found->seen = true;
  tally_.ops += found->mark.outputs == mark.outputs ? 1 : 0;
  for (auto behind = found - window_.begin();
       !window_.empty() && (window_.front().seen || behind > static_cast<int64_t>(kWindow / 2));
       --behind) {
    window_.pop_front();
  }
  return std::nullopt;
}

std::optional<Cause> Expectation::check(const Step& step) {
  window_.clear();
  extra_draw_.reset();
  while (next_ != Record::end && next_ != Record::step) next_ = reader_.next();
  if (next_ == Record::end) {
    ++tally_.steps_beyond;
    return std::nullopt;
  }
  const Step& expected = reader_.step();
  if (expected.fingerprint != step.fingerprint) {
    const auto [own, other] =
        std::mismatch(step.tensors.begin(), step.tensors.end(), expected.tensors.begin(),
                      expected.tensors.end(), [](auto a, auto b) { return a.second == b.second; });
    const bool named = own != step.tensors.end() && other != expected.tensors.end();
    return explain_weights(tally_.steps, step.line->text, named ? own->first->text : "", light_);
  }
  ++tally_.steps;
  next_ = reader_.next();
  return std::nullopt;
}

Expectation::Tally Expectation::finish() {
  while (next_ != Record::end) next_ = reader_.next();
  tally_.recorded_ops = reader_.ops();
  tally_.recorded_steps = reader_.steps();
  tally_.cut_short = reader_.cut_short();
  return tally_;
}

}  // namespace samebits::trace

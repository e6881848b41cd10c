#include "torch/session/verdict.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <cstdio>

namespace samebits::bridge {

void Verdict::set_goal(Level level, bool strict) {
  goal_ = level;
  strict_ = strict;
}

void Verdict::share(int descriptor) {
  const std::lock_guard lock(mutex_);
  journal_ = std::make_unique<Journal>(descriptor);
}

void Verdict::set_relay(std::function<void(const Finding&)> relay) {
  const std::lock_guard lock(mutex_);
  relay_.swap(relay);
}

void Verdict::restart() {
  const std::lock_guard lock(mutex_);
  findings_.clear();
  journal_.reset();
}

void Verdict::lower(Finding finding) {
  finding.op = printable(std::move(finding.op));
  finding.reason = printable(std::move(finding.reason));
  std::unique_lock lock(mutex_);
  if (knows(finding)) return;
  // The locator waits for Python's lock, whose holder may be waiting for ours.
  lock.unlock();
  const Locator locate = locator_;
  if (finding.location.empty() && locate != nullptr) finding.location = locate();
  finding.location = printable(std::move(finding.location));
  lock.lock();
  read_journal();
  if (knows(finding)) return;
  findings_.push_back(finding);
  if (finding.level > goal_) {
    std::fprintf(stderr, "samebits: at best %s: %s\n", to_string(finding.level),
                 describe(finding).c_str());
  }
  if (journal_ != nullptr) journal_->append(finding);
  const auto relay = relay_;
  lock.unlock();
  if (relay) relay(finding);
}

void Verdict::adopt(const std::vector<Finding>& findings) {
  const std::lock_guard lock(mutex_);
  read_journal();
  for (const Finding& finding : findings) {
    if (knows(finding)) continue;
    findings_.push_back({finding.level, printable(finding.op), printable(finding.reason),
                         printable(finding.location)});
    if (journal_ != nullptr) journal_->append(findings_.back());
  }
}

void Verdict::vouch(std::string op, Level level) {
  const std::lock_guard lock(mutex_);
  vouched_[std::move(op)] = level;
}

std::optional<Level> Verdict::vouched_level(const std::string& op) {
  const std::lock_guard lock(mutex_);
  const auto found = vouched_.find(op);
  return found == vouched_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Finding> Verdict::findings() {
  const std::lock_guard lock(mutex_);
  read_journal();
  return findings_;
}

bool Verdict::knows(const Finding& finding) const {
  return std::any_of(findings_.begin(), findings_.end(), [&](const Finding& known) {
    return known.op == finding.op && known.reason == finding.reason;
  });
}

void Verdict::read_journal() {
  if (journal_ == nullptr) return;
  for (Finding& finding : journal_->read_new()) {
    if (!knows(finding)) findings_.push_back(std::move(finding));
  }
}

Verdict& verdict() {
  // Never destroyed: ops may run while the process exits.
  static auto* const instance = new Verdict;
  return *instance;
}

void refuse(const Finding& finding) {
  TORCH_CHECK(false, "samebits: ", printable(describe(finding)),
              ", which strict mode refuses: the verdict would fall to ", to_string(finding.level));
}

std::string printable(std::string text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are controls too. A string's last byte is followed by a zero.
    if (byte == 0xc2 && (text[i + 1] & 0xe0) == 0x80) text.replace(i, 2, "?");
    if (byte < 0x20 || byte == 0x7f) text[i] = '?';
  }
  return text;
}

std::string describe(const Finding& finding) {
  const std::string text = finding.op + ' ' + finding.reason;
  return finding.location.empty() ? text : text + " (" + finding.location + ')';
}

}  // namespace samebits::bridge

#include "torch/distributed/rank_journal.h"

#include <unistd.h>

#include <thread>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "torch/distributed/group.h"
#include "torch/session/verdict.h"
#include "torch/support/numerics.h"

namespace samebits::bridge {

RankJournal::RankJournal(const std::string& group, std::string prefix, int rank, int ranks)
    : store_(store_of_group(group)),
      prefix_(std::move(prefix)),
      rank_(rank),
      ranks_(ranks),
      process_(getpid()) {}

RankJournal::~RankJournal() = default;

// Returns whether the store answered. A forked child shares its parent's connection, and keeps off.
template <class Use>
bool RankJournal::with_store(Use use) {
  if (getpid() != process_) return false;
  const std::lock_guard lock(mutex_);
  if (!store_) return false;
  try {
    use(*store_);
    return true;
  } catch (const std::exception&) {
    store_.reset();
    return false;
  }
}

std::shared_ptr<RankJournal> RankJournal::join(const std::string& group, std::string prefix,
                                               int rank, int ranks) {
  std::shared_ptr<RankJournal> self(new RankJournal(group, std::move(prefix), rank, ranks));
  if (const auto mismatch = self->numerics_mismatch("joining")) {
    throw std::runtime_error("samebits: this job " + *mismatch +
                             ". Give every rank the same --numerics.");
  }
  self->with_store([&](c10d::Store& store) { store.add(self->prefix_ + "joined", 1); });
  verdict().set_relay([self](const Finding& finding) { self->publish({finding}); });
  self->publish(verdict().findings());
  return self;
}

void RankJournal::listen() {
  with_store([&](c10d::Store& store) { read(store); });
}

void RankJournal::leave(double patience) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(patience);
  verdict().set_relay(nullptr);
  // A rank may have chosen again since it joined.
  if (const auto mismatch = numerics_mismatch("leaving")) {
    verdict().lower({Level::unverified, "torch.distributed", *mismatch});
  }
  // These include what a loader's workers found.
  publish(verdict().findings());
  std::int64_t joined = 0;
  const bool answered = with_store([&](c10d::Store& store) {
    std::int64_t left = store.add(prefix_ + "left", 1);
    if (rank_ != 0) return;
    for (; left < ranks_ && Clock::now() < deadline; left = store.add(prefix_ + "left", 0)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    store.add(prefix_ + "closed", 1);
    read(store);
    joined = store.add(prefix_ + "joined", 0);
  });
  with_store([&](c10d::Store& /*store*/) { store_.reset(); });
  if (rank_ != 0 || ranks_ == 1 || joined >= ranks_) return;
  verdict().lower({Level::unverified, "torch.distributed",
                   answered ? "has a rank that did not start samebits"
                            : "has no store left to learn the other ranks' verdicts from"});
}

RankJournal::Heard RankJournal::heard() {
  const std::lock_guard lock(mutex_);
  return heard_;
}

// The first rank to get here sets the version, so that none waits.
std::optional<std::string> RankJournal::numerics_mismatch(const std::string& moment) {
  const std::string own = std::to_string(numerics_version);
  std::string first = own;
  with_store([&](c10d::Store& store) {
    first = store.compareSet(prefix_ + "numerics on " + moment, std::string(), own);
  });
  if (first == own) return {};
  return c10::str("has numerics ", own, " on rank ", rank_, ", and numerics ", first,
                  " on another");
}

// Rank 0 closes before it reads for the last time, so it reads whatever came before the closing.
void RankJournal::publish(const std::vector<Finding>& findings) {
  with_store([&](c10d::Store& store) {
    std::string text;
    for (const Finding& finding : findings) {
      if (!heard_.contains({finding.op, finding.reason})) text += Journal::encode(finding);
    }
    if (text.empty()) return;
    store.append(prefix_ + "findings", {text.begin(), text.end()});
    if (store.add(prefix_ + "closed", 0) != 0) return;
    for (const Finding& finding : findings) heard_.emplace(finding.op, finding.reason);
  });
}

void RankJournal::read(c10d::Store& store) const {
  if (!store.check({prefix_ + "findings"})) return;
  const std::vector<std::uint8_t> bytes = store.get(prefix_ + "findings");
  verdict().adopt(Journal::decode({bytes.begin(), bytes.end()}));
}

}  // namespace samebits::bridge

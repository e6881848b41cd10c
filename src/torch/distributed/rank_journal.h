// Shares findings between the ranks of a job, through the store that they met at. A rank publishes
// one before it can send a value that depends on it, so no rank has to wait to learn of those.
#pragma once

#include <c10/util/intrusive_ptr.h>

#include <memory>
#include <mutex>
#include <set>

#include "samebits/samebits.h"

namespace c10d {
class Store;
}

namespace samebits::bridge {

// A store that has gone is no error: rank 0 often hosts it, and may have ended.
class SAMEBITS_API RankJournal {
 public:
  // `prefix` tells this job's keys from those of earlier ones in the same store. Throws if a
  // rank that came earlier has another numerics version.
  static std::shared_ptr<RankJournal> join(const std::string& group, std::string prefix, int rank,
                                           int ranks);
  ~RankJournal();

  // Adds the other ranks' findings to this verdict.
  void listen();

  // Lets the store go. Rank 0 first gives the others up to `patience` seconds to get here too.
  void leave(double patience);

  // The op and reason of each finding that surely reached rank 0.
  using Heard = std::set<std::pair<std::string, std::string>>;
  Heard heard();

 private:
  RankJournal(const std::string& group, std::string prefix, int rank, int ranks);

  template <class Use>
  bool with_store(Use use);
  std::optional<std::string> numerics_mismatch(const std::string& moment);
  void publish(const std::vector<Finding>& findings);
  void read(c10d::Store& store) const;

  std::recursive_mutex mutex_;
  c10::intrusive_ptr<c10d::Store> store_;
  std::string prefix_;
  int rank_;
  int ranks_;
  int process_;
  Heard heard_;
};

}  // namespace samebits::bridge

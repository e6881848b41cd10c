// Which of a group's ranks share a machine. No result depends on it, only the route of the data.
#pragma once

#include <optional>

#include "samebits/samebits.h"
#include "torch/distributed/tree.h"

namespace samebits::bridge {

// A team is a run of ranks on one machine that is a whole node of the tree over the ranks.
using Teams = std::vector<Node>;

// Equal in the processes that one launcher started on one host.
std::int64_t machine_id();

// The fewest teams, from each rank's machine. Empty if no traffic between machines could be saved.
Teams teams_of(c10::ArrayRef<std::int64_t> machines);

// The ranks ask each other once for each group, so all must remember and forget alike.
std::optional<Teams> remembered_teams(const std::string& group, int ranks);
void remember_teams(const std::string& group, int ranks, Teams teams);
// Group names start again with each default group.
SAMEBITS_API void forget_teams();

}  // namespace samebits::bridge

// A reduction between machines, in the same tree as any other.
//
// Each member of a team stands for it in a share of the slices. It combines the team's terms there,
// and sends each slice's owner one subtotal. Totals come back the same way. So a link between
// machines carries one tensor for each team, and not one for each rank.
#pragma once

#include <ATen/ops/cat.h>

#include "spec/scalar.h"
#include "torch/distributed/backend_group.h"

namespace samebits::bridge {

class TwoStages {
 public:
  // Each rank must have one node of `reduction`, all of one size.
  TwoStages(const BackendGroup& group, const Teams& teams, const Reduction& reduction)
      : group_(group),
        teams_(teams),
        reduction_(reduction),
        slices_(reduction.terms[0]),
        rank_(group.rank()),
        team_(*std::ranges::find_if(
            teams, [&](const Node& team) { return rank_ < team.first + team.leaves; })) {}

  void run() const {
    combine_teams(combine_own_team());
    if (!reduction_.whole.defined()) return;
    if (reduction_.root != kEveryRank) {
      return group_.gather(reduction_.total, reduction_.whole, reduction_.root);
    }
    send_totals_to_teams();
    share_within_team();
  }

 private:
  // The slices [first, end) for which a member of this team stands.
  std::pair<std::int64_t, std::int64_t> slices_for(std::int64_t member) const {
    const auto start = [&](std::int64_t place) { return ceil_div(place * ranks(), team_.leaves); };
    return {start(member - team_.first), start(member - team_.first + 1)};
  }

  // The member of any team that stands for it in this rank's slice.
  std::int64_t delegate_in(const Node& team) const {
    return team.first + rank_ * team.leaves / ranks();
  }

  // The part of a tensor of all the slices for which a member stands.
  Tensor share_of(const Tensor& flat, std::int64_t member) const {
    const auto [first, end] = slices_for(member);
    const auto offset = [&](std::int64_t slice) {
      std::int64_t elements = 0;
      for (std::int64_t i = 0; i < slice; ++i) elements += slices_[i].numel();
      return elements;
    };
    return flat.slice(0, offset(first), offset(end));
  }

  Tensor combine_own_team() const {
    const Tensor flat = reduction_.joined.defined() ? reduction_.joined : at::cat(slices_);
    const std::int64_t length = share_of(flat, rank_).numel();
    Exchange terms(ranks());
    for (std::int64_t member = team_.first; member < team_.first + team_.leaves; ++member) {
      terms.outgoing[member] = share_of(flat, member);
      terms.expected[member] = length;
    }
    const Tensor rows = unwritten(flat, {team_.leaves, length});
    group_.exchange(terms, rows.view(-1));
    return fold_rows(rows, reduction_.how);
  }

  void combine_teams(const Tensor& subtotals) const {
    Exchange parts(ranks());
    const auto [first, end] = slices_for(rank_);
    for (std::int64_t slice = first, at = 0; slice < end; at += slices_[slice++].numel()) {
      parts.outgoing[slice] = subtotals.narrow(0, at, slices_[slice].numel());
    }
    for (const Node& team : teams_) parts.expected[delegate_in(team)] = reduction_.total.numel();
    const Tensor rows = unwritten(subtotals, {std::ssize(teams_), reduction_.total.numel()});
    group_.exchange(parts, rows.view(-1));
    const std::int64_t leaves = reduction_.nodes[0][0].leaves;
    PartialTree tree(reduction_.how);
    for (std::int64_t i = 0; i < rows.size(0); ++i) {
      tree.push({teams_[i].first * leaves, teams_[i].leaves * leaves}, rows[i]);
    }
    tree.finish(reduction_.total);
  }

  void send_totals_to_teams() const {
    Exchange totals(ranks());
    for (const Node& team : teams_) totals.outgoing[delegate_in(team)] = reduction_.total;
    const auto [first, end] = slices_for(rank_);
    for (std::int64_t slice = first; slice < end; ++slice) {
      totals.expected[slice] = slices_[slice].numel();
    }
    group_.exchange(totals, share_of(reduction_.whole, rank_));
  }

  void share_within_team() const {
    Exchange shares(ranks());
    const Tensor own = share_of(reduction_.whole, rank_);
    for (std::int64_t member = team_.first; member < team_.first + team_.leaves; ++member) {
      shares.outgoing[member] = own;
      shares.expected[member] = share_of(reduction_.whole, member).numel();
    }
    group_.exchange(shares, reduction_.whole);
  }

  std::int64_t ranks() const { return std::ssize(slices_); }

  const BackendGroup& group_;
  const Teams& teams_;
  const Reduction& reduction_;
  const std::vector<Tensor>& slices_;
  std::int64_t rank_;
  Node team_;
};

}  // namespace samebits::bridge

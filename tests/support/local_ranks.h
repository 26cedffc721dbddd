// The ranks of a job inside one process, with a copy in place of the broadcast.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "core/status.h"
#include "serialize/load/shared_read.h"

namespace loadcombine {

using LocalRanks = std::vector<std::shared_ptr<SharedRead>>;

// `ranks` may say which rank has which copy, and which hashes.
inline absl::StatusOr<LocalRanks> ShareAmong(const std::vector<Demand>& demands,
                                             const SharingLimits& limits,
                                             std::vector<RankWants> ranks = {}) {
  ranks.resize(demands.size());
  for (std::size_t i = 0; i < ranks.size(); ++i) ranks[i].wants = demands[i].wants;
  LC_ASSIGN_OR_RETURN(const SharingPlan plan, PlanSharing(demands[0].list.records, ranks, limits));
  LocalRanks shared;
  for (const Demand& demand : demands)
    shared.push_back(std::make_shared<SharedRead>(demand, plan, LoadOptions{.threads = 1}));
  return shared;
}

inline absl::Status ExchangeSegments(const LocalRanks& ranks) {
  const std::vector<Segment>& segments = ranks[0]->plan().segments;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const std::shared_ptr<SharedRead>& reader = ranks[segments[i].readers[0]];
    LC_ASSIGN_OR_RETURN(const auto sent, reader->ReadSegment(i));
    for (const std::shared_ptr<SharedRead>& rank : ranks) {
      if (!rank->WaitForRoom(i, std::chrono::seconds(60))) return absl::InternalError("no room");
      LC_ASSIGN_OR_RETURN(const auto received, rank->Reserve(i));
      if (rank != reader) std::ranges::copy(sent, received.begin());
    }
    for (const std::shared_ptr<SharedRead>& rank : ranks) rank->Deliver(i);
  }
  return absl::OkStatus();
}

}  // namespace loadcombine

#include "serialize/io/while_unchanged.h"

#include <algorithm>

#include "core/parallel.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

absl::Status CheckAllUnchanged(const Sources& sources) {
  const auto check = [&](std::size_t i, std::size_t /*worker*/) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    return Annotate(sources[i]->name(), sources[i]->CheckUnchanged());
  };
  const auto is_slow = [](const auto& source) {
    return (source->reads_ahead() || source->is_remote()) && source->size();
  };
  if (std::ranges::all_of(sources, is_slow))
    return ParallelFor(sources.size(), std::min(sources.size(), kMaxWaitingThreads), check);

  for (std::size_t i = 0; i < sources.size(); ++i) LC_RETURN_IF_ERROR(check(i, 0));
  return absl::OkStatus();
}

}  // namespace loadcombine

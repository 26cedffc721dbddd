// How a plan's chunks are read from slow sources.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstddef>
#include <span>
#include <vector>

#include "serialize/io/read_ahead.h"
#include "serialize/load/plan.h"

namespace loadcombine {

// A chunk that is one run of a file is one request, which a worker makes straight into the output.
// So those need as many workers as the link has requests in flight. All other chunks are read ahead
// in requests that span many tensors, and a few workers copy them from there.
class SlowChunks {
 public:
  // Starts to fetch the vocabularies, and the chunks that are not read in place.
  SlowChunks(const Plan& plan, std::span<const Record* const> vocabs, bool may_read_in_place,
             const ReadAheadOptions& options);

  std::size_t in_place_count() const { return in_place_.size(); }

  // Calls `move` for every chunk, as ParallelFor would. Up to `copiers` of the workers take the
  // chunks that are read ahead, in order, so that the window moves on while the others wait.
  absl::Status MoveAll(
      std::size_t workers, std::size_t copiers,
      absl::FunctionRef<absl::Status(std::size_t chunk, std::size_t worker)> move) const;

 private:
  ReadAhead ahead_;
  std::vector<std::size_t> in_place_;
  std::vector<std::size_t> read_ahead_;
};

}  // namespace loadcombine

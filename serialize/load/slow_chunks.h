// How a plan's chunks are read from slow sources.
#pragma once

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

  // Each in rising order.
  std::span<const std::size_t> in_place() const { return in_place_; }
  std::span<const std::size_t> read_ahead() const { return read_ahead_; }

 private:
  ReadAhead ahead_;
  std::vector<std::size_t> in_place_;
  std::vector<std::size_t> read_ahead_;
};

}  // namespace loadcombine

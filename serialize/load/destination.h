// The destination seam: where a load's bytes end up, and what the caller gets for them.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/memory/arena.h"
#include "loadcombine/serialize/load.h"
#include "loadcombine/serialize/load_into.h"
#include "serialize/load/mapped_views.h"
#include "serialize/load/plan.h"
#include "serialize/load/run_reader.h"
#include "serialize/load/strategy.h"
#include "serialize/load/value_scan.h"

namespace loadcombine {

// Records that are planned and moved together: all of a load's, or one at a time from a stream.
struct Batch {
  std::size_t IndexOf(const Record& record) const { return &record - records.data(); }
  Value& ValueOf(const Record& record) const { return values[IndexOf(record)]; }

  std::span<const Record> records;
  std::span<Value> values;  // One for each record, in Loaded::values. They start uninitialised.
  std::vector<const Record*> vocabs;
  Plan plan;  // For the tensors that are not mapped.
};

// One serves one load. For each batch the pipeline makes the calls below in their order, and the
// batch lives from the first to the last. A failure ends the load, but Wait still follows Start.
// All calls are on the thread that started the load, except Fill and TakeVocab.
class Destination {
 public:
  // Borrows `options`.
  explicit Destination(const LoadOptions& options) : options_(options) {}
  virtual ~Destination() = default;

  // For each tensor in LoadMode::kMap that is neither empty nor cast.
  virtual MappedView Map(const Record& /*record*/) {
    return {.refusal = "it goes to memory that cannot be a mapping"};
  }

  // Whether the outputs are new host memory, which competes with the page cache.
  virtual bool allocates_on_host() const { return false; }

  // Whether Fill mostly reads straight into the outputs. It then takes chunks in any order, from
  // any number of workers, and even before Start.
  virtual bool fills_in_place() const { return false; }

  // How to lay out the other tensors.
  virtual absl::StatusOr<Layout> ChooseLayout(const Strategy& strategy) const = 0;

  // What the batch adds to the load's host memory, for Limits::memory. The default counts the
  // vocabularies.
  virtual std::uint64_t HostBytes(const Batch& batch) const;

  virtual std::size_t max_workers() const { return std::numeric_limits<std::size_t>::max(); }

  // Allocates what must exist before any worker runs.
  virtual absl::Status Reserve(const Batch& batch, std::size_t workers) = 0;

  // Setup that may overlap with reading: other workers can be in Fill already.
  virtual absl::Status Start(const Batch& /*batch*/) { return absl::OkStatus(); }

  // Takes a vocabulary's stored entries. The default parses them into its value.
  virtual absl::Status TakeVocab(const Batch& batch, const Record& record,
                                 std::string_view entries);

  // Reads a chunk with the worker's reader. Chunks start in a ChunkSchedule's order. Different
  // workers call this and TakeVocab at once.
  virtual absl::Status Fill(const Batch& batch, const Chunk& chunk, std::size_t worker,
                            RunReader& reader) = 0;

  // Returns when no write is in flight.
  virtual absl::Status Wait() { return absl::OkStatus(); }

  // Makes the batch's results, and frees its scratch memory.
  virtual absl::Status CommitBatch(const Batch& batch) = 0;

  // Once, after the last batch: adds the results that concern the whole load.
  virtual void Commit(Loaded& /*loaded*/) {}

 protected:
  const LoadOptions& options() const { return options_; }

 private:
  const LoadOptions& options_;
};

// New tensors from a context whose place is the CPU. Reads go straight into them.
std::unique_ptr<Destination> MakeHostDestination(const LoadOptions& options,
                                                 std::weak_ptr<BlockPool> pool = {});

// One for each record of a load's only batch, with the dtype that it is cast to. They share no
// memory.
using Targets = std::span<const TargetTensor* const>;

// Tensors on any other device: new ones, or else `targets`, which are row-major. Reads go into a
// ring of staging slots, and are copied from there.
std::unique_ptr<Destination> MakeDeviceDestination(const LoadOptions& options,
                                                   Targets targets = {});

// The caller's tensors in host memory, with any strides.
std::unique_ptr<Destination> MakeTargetDestination(const LoadOptions& options, Targets targets);

// No tensors, only Loaded::digest. `options` must verify checksums, and neither slice nor cast.
// It borrows `scan`, which may be null, and gives it each piece that it has read.
std::unique_ptr<Destination> MakeChecksumDestination(const LoadOptions& options, ValueScan* scan);

// Helpers for destinations.

// Adds the bytes and times of `part`, which is of some of a load's work, to those of `whole`.
void AddCosts(const LoadReport& part, LoadReport& whole);

// Reads each piece to the host memory that `address_of` gives for it.
absl::Status ReadChunk(const Chunk& chunk, RunReader& reader,
                       absl::FunctionRef<std::byte*(const Piece&)> address_of);

// Sets `value` to the record's tensor or SelectedRows, whose elements are in `buffer`.
absl::Status SetTensorValue(const Record& record, DataType dtype, Buffer buffer, const Place& place,
                            Value& value);

}  // namespace loadcombine

// The pipeline's middle: plans a list of records, and moves their payloads on several threads.
#pragma once

#include <atomic>
#include <span>

#include "loadcombine/serialize/load.h"
#include "serialize/load/destination.h"
#include "serialize/load/strategy.h"

namespace loadcombine {

enum class Purpose : std::uint8_t { kLoad, kVerify };

class Mover {
 public:
  // Borrows all three, and adds to the values and counts of `loaded`.
  Mover(const LoadOptions& options, const Limits& limits, Purpose purpose, Loaded& loaded)
      : options_(options), limits_(limits), purpose_(purpose), loaded_(loaded) {}

  // Appends one value for each record.
  absl::Status Move(std::span<const Record> records);

  void set_total(std::uint64_t bytes) { total_ = bytes; }
  absl::Status Report() const;

  // When verifying: what the digest is taken of, for the records so far.
  const std::string& content() const { return content_; }

 private:
  // The records of one call, sorted by the way that they take.
  struct Batch {
    std::span<const Record> records;
    std::span<Value> values;
    std::vector<Buffer> block_sums;  // When verifying.
    std::vector<const Record*> vocabs;
    std::vector<const Record*> copied;

    std::size_t IndexOf(const Record* record) const { return record - records.data(); }
  };

  bool uploads() const;
  absl::Status SortAndMap(Batch& batch);
  absl::StatusOr<Layout> ChooseLayout(const Strategy& strategy) const;
  absl::Status ClaimMemory(const Batch& batch, const Plan& plan);
  std::size_t ChooseWorkers(const Strategy& strategy, const Batch& batch, const Plan& plan) const;
  absl::StatusOr<std::unique_ptr<Destination>> ChooseDestination(const Plan& plan,
                                                                 std::size_t workers) const;
  absl::Status MoveVocab(RunReader& reader, const Record& record, Batch& batch);
  absl::Status RunWorkers(const Plan& plan, Destination& destination, const Strategy& strategy,
                          Batch& batch);

  absl::Status Collect(const Plan& plan, std::vector<Buffer> outputs, Batch& batch);

  const LoadOptions& options_;
  const Limits& limits_;
  Purpose purpose_;
  Loaded& loaded_;
  std::atomic<std::uint64_t> done_ = 0;
  std::optional<std::uint64_t> total_;
  std::uint64_t host_bytes_ = 0;  // What the values so far take.
  std::string content_;
};

}  // namespace loadcombine

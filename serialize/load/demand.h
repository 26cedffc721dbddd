// What one rank of a job will read of a model, and how it tells that the others have the same one.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "loadcombine/serialize/load_into.h"
#include "serialize/load/sharing_plan.h"
#include "serialize/model/index.h"

namespace loadcombine {

struct Demand {
  Model model;                // It can seek.
  RecordList list;            // All of its records.
  std::vector<Want> wants;    // In file order.
  std::vector<Record> taken;  // For each want, the record after slicing.
};

// Each reads the headers and no payload, but first copies a model that cannot seek into memory. It
// makes the checks that Load, ValueStream or LoadInto would make before reading.
absl::StatusOr<Demand> DemandOfLoad(Model model, const LoadOptions& options);
absl::StatusOr<Demand> DemandOfStream(Model model, const LoadOptions& options);
absl::StatusOr<Demand> DemandOfLoadInto(Model model, std::span<const TargetTensor> targets,
                                        const LoadIntoOptions& options);

// Hashes, for ranks to compare.
struct ModelDigests {
  // Of the files' sizes and the records' names, types and shapes. Different models may share it.
  std::uint64_t layout = 0;
  // Of the stored checksums, if they cover every record. It stands for the contents.
  std::optional<std::uint64_t> checksums;
  // Of the files' paths and times, unless one is in memory. Files that share it are the same files.
  // It leaves out remote ones, whose versions only their store knows.
  std::optional<std::uint64_t> stamps;
};

absl::StatusOr<ModelDigests> DigestsOf(const Demand& demand);

}  // namespace loadcombine

// Writes values as a combined file, byte for byte as Paddle would, or with an index.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "loadcombine/serialize/load.h"

namespace loadcombine {

// Borrowed for the length of a call, during which the value must not change.
using ValueRef = std::variant<const DenseTensor*, const Vocab*, const SelectedRows*>;

std::vector<ValueRef> RefsTo(std::span<const Value> values);

// What an indexed file holds beyond the values. Paddle can still read it.
struct Index {
  // One for each value and all different, or none at all. A name may hold any bytes.
  std::vector<std::optional<std::string>> names;
  Metadata metadata;
};

struct SaveOptions {
  // Copies the tensors that are not on the host. Its context is borrowed for the call.
  Device device;
  Fp16 fp16 = Fp16::kOff;
  // If false, an existing path is FailedPrecondition.
  bool overwrite = true;
  // Waits until the file is on the disk, so that it survives a power cut and not only a crash.
  bool sync = true;
  // Without one the file is plain. An indexed file cannot go to a pipe.
  std::optional<Index> index;
  // The save fails if its headers would exceed these limits, as a load of the file would.
  Limits limits;
};

// `path` holds the old file or the new one at every moment, whatever fails. Missing folders are
// made, a symbolic link is followed, and a replaced file's permissions are kept. A pipe or device
// is simply written to. A SelectedRows must be the only value in its file. Any number of
// saves may run at once.
absl::Status Save(std::span<const ValueRef> values, const std::filesystem::path& path,
                  const SaveOptions& options = {});

// The bytes that Save would write.
absl::StatusOr<std::string> SaveToMemory(std::span<const ValueRef> values,
                                         const SaveOptions& options = {});

}  // namespace loadcombine

// What the back ends' Publishers share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <random>

#include "core/status.h"

namespace loadcombine {

inline absl::Status AlreadyExists() {
  return absl::FailedPreconditionError("the file exists and overwrite is off");
}

inline std::filesystem::path FolderOf(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

inline std::filesystem::path HiddenName(const std::filesystem::path& folder, std::uint64_t number) {
  return folder / Cat(".loadcombine-", absl::Hex(number, absl::kZeroPad16), ".tmp");
}

inline std::filesystem::path RandomNameIn(const std::filesystem::path& folder) {
  std::random_device random;
  return HiddenName(folder, std::uint64_t{random()} << 32 | random());
}

}  // namespace loadcombine

// What the back ends' Publishers share.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "core/platform/platform.h"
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

// Avoids std::random_device, which on Arm needs /dev/urandom and a free descriptor. The address
// tells apart containers whose processes have the same id.
inline std::filesystem::path UniqueNameIn(const std::filesystem::path& folder) {
  static constinit std::atomic<std::int64_t> count = 0;
  const std::array<std::int64_t, 4> seed = {
      std::chrono::system_clock::now().time_since_epoch().count(), ProcessId(), count++,
      reinterpret_cast<std::intptr_t>(&count)};
  const std::string_view bytes(reinterpret_cast<const char*>(seed.data()), sizeof seed);
  return HiddenName(folder, std::hash<std::string_view>()(bytes));
}

}  // namespace loadcombine

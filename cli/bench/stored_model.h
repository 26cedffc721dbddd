// A model's own files, and their state in the page cache.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <vector>

#include "cli/commands.h"

namespace loadcombine::cli {

struct StoredModel {
  Model model;
  // Those that hold its records: its parameter files, shards or archive, but not its program.
  std::vector<std::filesystem::path> files;
};

// Refuses pipes, which can be read only once.
absl::StatusOr<StoredModel> OpenStoredModel(const Arguments& arguments);

// Changes the page cache for these files, and for no others.
class CacheControl {
 public:
  static absl::StatusOr<CacheControl> For(const std::vector<std::filesystem::path>& paths);

  std::uint64_t bytes() const { return bytes_; }
  bool is_on_network() const { return is_on_network_; }

  // Returns the share of the bytes that is not known to be gone afterwards, by a sample of pages.
  absl::StatusOr<double> Drop() const;
  // Reads them, which caches them if there is room.
  absl::Status Fill() const;
  // Caches the files that were mostly cached at the start, and drops the others.
  absl::Status Restore() const;

 private:
  struct File {
    std::filesystem::path path;
    std::uint64_t bytes;
    bool was_cached;
  };

  std::vector<File> files_;
  std::uint64_t bytes_ = 0;
  bool is_on_network_ = false;
};

}  // namespace loadcombine::cli

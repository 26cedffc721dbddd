// The life of a new file's name: none while it is written, and then the target's, in one step.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "core/platform/file_descriptor.h"

namespace loadcombine {

// FailedPrecondition, as in Paddle, if anything is at `path`.
absl::Status RequireAbsent(const std::filesystem::path& path);

// Until Publish succeeds, destroying this removes all that it made. Errors do not name the path.
//
// A killed process leaves nothing either, with two exceptions. Linux cannot give an unnamed file a
// name that is taken, so a replacement has a hidden name between two calls; the next save to that
// target removes it. And where there are no unnamed files, as on NFS, it has one all along.
class Publisher {
 public:
  Publisher() = default;
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  // A file to become `path`, or what that links to.
  absl::StatusOr<FileDescriptor> Create(const std::filesystem::path& path, mode_t mode);

  // Closes `file`, makes the missing folders, and gives the name.
  absl::Status Publish(FileDescriptor file, bool overwrite);

  // Waits until the name, and those of new folders, are on the disk.
  absl::Status SyncNames() const;

 private:
  absl::Status MakeFolders();
  absl::Status LinkUnnamed(bool overwrite);
  absl::Status RenameHidden(bool overwrite);

  std::filesystem::path target_;
  std::vector<std::filesystem::path> missing_folders_;  // The outermost first.
  std::vector<const std::filesystem::path*> made_folders_;
  std::filesystem::path hidden_name_;  // Empty while there is none.
  FileDescriptor unnamed_;
};

}  // namespace loadcombine

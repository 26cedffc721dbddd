// The platform seam's output files. A new file gets its name in one step, once it is complete.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>
#include <vector>

#include "core/platform/file_descriptor.h"

namespace loadcombine {

// FailedPrecondition, as in Paddle, if anything is at `path`.
absl::Status RequireAbsent(const std::filesystem::path& path);

// In these two, an error starts with `action`.

// `path`, and then the target of each symbolic link in turn. The last need not exist.
absl::StatusOr<std::vector<std::filesystem::path>> LinkChain(
    const std::filesystem::path& path, std::string_view action = "cannot create");

// `path` with the links among its folders resolved, as far as those exist and may be searched.
absl::StatusOr<std::filesystem::path> WithFoldersResolved(
    const std::filesystem::path& path, std::string_view action = "cannot create");

// Until Publish succeeds, destroying this removes all that it made. Errors do not name the path.
// For one thread.
//
// A killed process leaves nothing either, with two exceptions. A replacement has a hidden name
// between the last two calls; the next save to that target removes it. And where there are no
// unnamed files, as on NFS or plain POSIX, the file has a hidden name throughout.
//
// On Windows the file has a hidden name too, and the system removes it. A target that is open or
// mapped is replaced in one step only where the file system can, as NTFS does. Elsewhere it first
// moves to a hidden name, so for a moment there is no file at the path.
class Publisher {
 public:
  Publisher() = default;
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  // Makes a file that will become `path`, or what that links to, with the permissions and, on
  // POSIX, the owner of any file that it replaces. A pipe or a device is just opened for writing.
  absl::StatusOr<FileDescriptor> Open(const std::filesystem::path& path);

  // True unless Open made a file. Publish then does not apply.
  bool is_stream() const { return target_.empty(); }

  // Closes `file`, makes the missing folders, and gives the file its name. With `sync`, waits until
  // that name and those of new folders are on the disk. Only this wait can fail once the file has
  // its name, and its error says so.
  absl::Status Publish(FileDescriptor file, bool overwrite, bool sync);

 private:
  absl::Status MakeFolders();
  // Only unix/ has these steps, and `unnamed_`.
  absl::StatusOr<FileDescriptor> Create(const std::filesystem::path& path, unsigned mode);
  absl::StatusOr<std::vector<FileDescriptor>> OpenChangedFolders() const;
  absl::Status LinkUnnamed(bool overwrite);
  absl::Status RenameHidden(bool overwrite);

  std::filesystem::path target_;
  std::vector<std::filesystem::path> missing_folders_;  // The outermost first.
  std::vector<const std::filesystem::path*> made_folders_;
  std::filesystem::path hidden_name_;  // Empty while there is none.
  FileDescriptor unnamed_;
};

}  // namespace loadcombine

// A PyTorch zip that was unzipped into a folder. Its data.pkl stands for all of it.
#pragma once

#include <set>

#include "convert/formats/members.h"

namespace loadcombine {

inline constexpr const char* kTorchPickleName = "data.pkl";

// Whether the folder has a pickle, storages and a version, under the names that they have in a zip.
absl::StatusOr<bool> IsUnpackedTorchZip(const Directory& folder);

// The data.pkl of such a folder: of this one, or of its only subfolder, which is how unzip leaves
// it.
absl::StatusOr<std::optional<std::filesystem::path>> FindUnpackedTorchZip(const Directory& folder);

// The files of such a folder. They have no checksums. A name from the pickle is only looked up
// among those that are listed, so it cannot lead out of the folder.
class UnpackedMembers final : public Members {
 public:
  // Borrows `folder` and `limits`. `pickle` is the folder's data.pkl.
  UnpackedMembers(const Directory& folder, const std::shared_ptr<ByteSource>& pickle,
                  const Limits& limits);

  // Call it first.
  absl::Status List();

  bool Contains(const std::string& name) const override { return names_.contains(name); }
  absl::StatusOr<const StorageBytes*> Use(const std::string& name) override;
  absl::StatusOr<std::string> ReadText(const std::string& name) override;
  absl::Status Finish(Checkpoint& checkpoint) override;

 private:
  const Directory& folder_;
  const Limits& limits_;
  std::set<std::string> names_;
  std::map<std::string, StorageBytes> opened_;
};

}  // namespace loadcombine

// An archive as a folder, so that models are found in it by the same rules as on disk.
#pragma once

#include <map>

#include "convert/archive_reader.h"
#include "loadcombine/serialize/file_tree.h"

namespace loadcombine {

// Holds the regular files and the links to them. Names and links that lead out of the archive, and
// the "._" companions that macOS adds, are left out.
class ArchiveTree final : public FileTree {
 public:
  // Lists `file`, whose entries then appear under `root`.
  static absl::StatusOr<ArchiveTree> Mount(const std::filesystem::path& root,
                                           std::shared_ptr<ByteSource> file, ArchiveFormat format);

  // The one folder that has a model's files, or the only file that there is.
  absl::StatusOr<std::filesystem::path> FindOnlyModel() const;

  Kind KindOf(const std::filesystem::path& path) const override;
  absl::StatusOr<std::vector<std::string>> List(const std::filesystem::path& folder) const override;
  absl::StatusOr<std::shared_ptr<ByteSource>> Open(
      const std::filesystem::path& path) const override;

 private:
  struct Member {
    std::size_t position;  // Among all the entries.
    ArchiveEntry entry;
    std::shared_ptr<ByteSource> unpacked;  // Null unless it was kept in memory.
  };

  ArchiveTree(std::filesystem::path root, std::shared_ptr<ByteSource> file, ArchiveFormat format)
      : root_(std::move(root)), file_(std::move(file)), format_(format) {}

  absl::Status ListMembers();
  std::string NameIn(const std::filesystem::path& path) const;
  std::string LabelOf(const std::string& name) const;

  std::filesystem::path root_;
  std::shared_ptr<ByteSource> file_;
  ArchiveFormat format_;
  std::map<std::string, Member> members_;
};

}  // namespace loadcombine

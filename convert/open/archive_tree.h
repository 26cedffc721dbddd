// An archive as a folder, so that models are found in it by the same rules as on disk.
#pragma once

#include <map>
#include <set>

#include "convert/archive/archive_reader.h"
#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

// Holds the regular files and the links to them. Names and links that lead out of the archive, and
// the "._" companions that macOS adds, are left out.
class ArchiveTree final : public FileTree {
 public:
  // Lists `packed`, whose entries then appear under `root`.
  static absl::StatusOr<ArchiveTree> Mount(const std::filesystem::path& root, Archive packed);

  // The one folder that has a model's files, or the only file that there is.
  absl::StatusOr<std::filesystem::path> FindOnlyModel() const;

  // What `model` has not used of the archive, or of the folder in it that was `named`.
  std::vector<Omission> OmittedFrom(const Model& model, const std::filesystem::path& named) const;

  absl::StatusOr<Kind> KindOf(const std::filesystem::path& path) const override;
  absl::StatusOr<std::vector<std::string>> List(const std::filesystem::path& folder) const override;
  absl::StatusOr<std::shared_ptr<ByteSource>> Open(
      const std::filesystem::path& path) const override;

 private:
  struct Member {
    std::size_t position;  // Among all the entries.
    ArchiveEntry entry;
  };

  ArchiveTree(std::filesystem::path root, Archive packed)
      : root_(std::move(root)), archive_(std::move(packed)) {}

  absl::Status ListMembers();
  absl::Status KeepAll() const;
  absl::Status Keep(ArchiveReader& reader, std::size_t position, const ArchiveEntry& entry) const;
  std::string NameIn(const std::filesystem::path& path) const;
  std::string LabelOf(const std::string& name) const;

  std::filesystem::path root_;
  Archive archive_;
  std::map<std::string, Member> members_;
  std::vector<Omission> unlisted_;  // Entries that are not among the members, and unused bytes.
  std::map<std::size_t, absl::Status> untrusted_;  // Why a member is not opened, by position.
  mutable std::map<std::size_t, std::shared_ptr<ByteSource>> kept_;  // In memory, by position.
  mutable std::set<std::string> opened_;
  mutable std::uint64_t opened_bytes_ = 0;
  mutable std::size_t streamed_ = 0;
};

}  // namespace loadcombine

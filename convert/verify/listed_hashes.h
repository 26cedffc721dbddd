// Finds a file's hashes in lists: the one that the caller gave, and those that lie beside it.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "convert/verify/expected_hash.h"
#include "convert/verify/sums_file.h"

namespace loadcombine {

class ListedHashes {
 public:
  // Borrows `tree`, which has the model's files, and `warnings`, to which it adds.
  ListedHashes(const FileTree& tree, const Limits& limits, std::vector<std::string>& warnings)
      : tree_(tree), limits_(limits), warnings_(warnings) {}

  // Takes HashOptions::sums.
  absl::Status ReadGiven(const std::filesystem::path& path);

  // A hint that FindBeside will be called for these files.
  void WillFindBeside(std::span<const std::filesystem::path> files) const;

  // In these two, `folder` is the one that the model was named by, or else empty.
  absl::StatusOr<std::vector<ExpectedHash>> FindGiven(const std::filesystem::path& file,
                                                      const std::filesystem::path& folder);
  absl::StatusOr<std::vector<ExpectedHash>> FindBeside(const std::filesystem::path& file,
                                                       const std::filesystem::path& folder);

  // For a file that no name leads to.
  std::vector<ExpectedHash> AllGiven() const;

  // What the lists have in a folder and below it, relative to it.
  absl::StatusOr<std::vector<std::filesystem::path>> FilesUnder(
      const std::filesystem::path& folder);

 private:
  struct List {
    std::filesystem::path path;
    SumsFile sums;
    std::multimap<std::string, std::size_t> by_file_name;  // Positions among the entries.
    bool is_given = false;
  };

  absl::StatusOr<List> Read(const std::shared_ptr<ByteSource>& source,
                            const std::filesystem::path& path, bool is_given);
  absl::StatusOr<const List*> ReadIfThere(const std::filesystem::path& path);
  absl::StatusOr<std::vector<ExpectedHash>> FindPointer(const std::filesystem::path& path);
  std::vector<ExpectedHash> Match(const List& list, const std::filesystem::path& file,
                                  const std::filesystem::path& folder) const;
  std::filesystem::path FullPathOf(const std::filesystem::path& path) const;
  static ExpectedHash HashOf(const List& list, const SumsEntry& entry);

  const FileTree& tree_;
  Limits limits_;
  std::vector<std::string>& warnings_;
  std::optional<List> given_;
  std::optional<std::filesystem::path> given_folder_;           // Of pointers.
  std::map<std::filesystem::path, std::optional<List>> found_;  // By full path.
};

}  // namespace loadcombine

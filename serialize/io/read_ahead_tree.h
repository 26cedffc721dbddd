// Opens a model's files with read-ahead, and many of them at once.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loadcombine/serialize/model.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

// The files that a format is about to open one by one, for FileTree::WillOpen.
struct UpcomingFiles {
  std::filesystem::path folder;
  std::vector<std::string> names;
  bool are_opened_briefly = false;

  // Reads what the format will read of one file, so that it is cached by then. It runs on any
  // thread, and borrows nothing. By default the file's first bytes are read.
  std::function<void(const std::shared_ptr<ByteSource>&)> read_headers;
};

// It lasts for the opening of one model. For files that are not slow it only passes the calls on.
class ReadAheadTree final : public FileTree {
 public:
  // Borrows `tree`.
  ReadAheadTree(const FileTree& tree, const OpenOptions& options);

  // For a source that the caller has opened. It may be null.
  std::shared_ptr<ByteSource> Adopt(const std::shared_ptr<ByteSource>& source) const;

  absl::StatusOr<Kind> KindOf(const std::filesystem::path& path) const override;
  absl::StatusOr<std::vector<std::string>> List(
      const std::filesystem::path& folder) const override {
    return tree_.List(folder);
  }
  absl::StatusOr<std::shared_ptr<ByteSource>> Open(
      const std::filesystem::path& path) const override {
    return OpenOnce(path, /*briefly=*/false);
  }
  absl::StatusOr<std::shared_ptr<ByteSource>> OpenBriefly(
      const std::filesystem::path& path) const override {
    return OpenOnce(path, /*briefly=*/true);
  }
  bool is_local() const override { return tree_.is_local(); }
  void WillOpen(const UpcomingFiles& files) const override;

 private:
  // What a path was found to be. Failures are not remembered, so the caller meets them itself.
  struct Found {
    std::optional<Kind> kind;
    std::shared_ptr<ByteSource> source;
    bool is_brief = false;
  };

  absl::StatusOr<std::shared_ptr<ByteSource>> OpenOnce(const std::filesystem::path& path,
                                                       bool briefly) const;
  absl::Status OpenUpcomingWith(const std::filesystem::path& path) const;
  absl::Status OpenTogether(const UpcomingFiles& files, std::span<const std::string> names) const;

  const FileTree& tree_;
  std::uint64_t prefetch_bytes_;
  mutable PrefetchBudget budget_;  // Made for the first slow file.
  mutable std::uint64_t early_bytes_left_ = kDefaultPrefetchBytes;
  mutable bool is_slow_;
  mutable std::vector<UpcomingFiles> upcoming_;
  mutable std::map<std::filesystem::path, Found> found_;
};

}  // namespace loadcombine

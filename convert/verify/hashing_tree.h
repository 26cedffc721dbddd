// Notes which files a model is made of, whatever its format, by watching it being opened.
#pragma once

#include <memory>
#include <vector>

#include "convert/verify/file_hasher.h"
#include "loadcombine/serialize/file_tree.h"

namespace loadcombine {

// Opens another tree's files, each through a FileHasher of its own.
class HashingTree final : public FileTree {
 public:
  struct OpenedFile {
    std::filesystem::path path;
    std::optional<std::uint64_t> size;
    bool has_neighbours;  // False for a stream or a buffer, whose path is only a name.
    // Weak, so that a file which was only examined or parsed gives its descriptor back.
    std::weak_ptr<ByteSource> source;
    std::weak_ptr<FileHasher> hasher;
    std::shared_ptr<FileHasher> kept;  // For one that cannot be opened again.
  };

  // Borrows `tree`. A stream cannot be read again, so with `hashes_streams` its SHA-256 is started
  // at once. Otherwise it is not hashed.
  HashingTree(const FileTree& tree, bool hashes_streams)
      : tree_(tree), hashes_streams_(hashes_streams) {}

  // For a source that the caller has opened.
  std::shared_ptr<ByteSource> Adopt(const std::shared_ptr<ByteSource>& source) const;

  // Leaves out the files that are closed by now.
  void ForgetClosedFiles();

  // In the order of opening. One that was opened several times is there as often.
  const std::vector<OpenedFile>& opened() const { return opened_; }

  absl::StatusOr<Kind> KindOf(const std::filesystem::path& path) const override {
    return tree_.KindOf(path);
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::filesystem::path& folder) const override {
    return tree_.List(folder);
  }
  absl::StatusOr<std::shared_ptr<ByteSource>> Open(
      const std::filesystem::path& path) const override;
  absl::StatusOr<std::shared_ptr<ByteSource>> OpenBriefly(
      const std::filesystem::path& path) const override;
  bool is_local() const override { return tree_.is_local(); }
  void WillOpen(const UpcomingFiles& files) const override { tree_.WillOpen(files); }

 private:
  std::shared_ptr<ByteSource> Add(const std::shared_ptr<ByteSource>& file,
                                  const std::filesystem::path& path, bool has_neighbours) const;

  const FileTree& tree_;
  bool hashes_streams_;
  mutable std::vector<OpenedFile> opened_;
};

}  // namespace loadcombine

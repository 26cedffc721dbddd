// The machine's files, as if they were in a store that counts its requests.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "core/status.h"
#include "loadcombine/serialize/file_tree.h"

namespace loadcombine {

class CountingRemoteTree final : public FileTree {
 public:
  struct Counts {
    std::atomic<std::uint64_t> bytes = 0;
    std::atomic<std::uint64_t> checks = 0;
  };

  Counts& counts() const { return *counts_; }

  absl::StatusOr<Kind> KindOf(const std::filesystem::path& path) const override {
    return LocalFiles().KindOf(path);
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::filesystem::path& folder) const override {
    return LocalFiles().List(folder);
  }
  absl::StatusOr<std::shared_ptr<ByteSource>> Open(
      const std::filesystem::path& path) const override {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, OpenFile(path));
    return WithReadAhead(std::make_shared<Source>(file, counts_));
  }
  bool is_thread_safe() const override { return true; }

 private:
  class Source final : public ByteSource {
   public:
    Source(const std::shared_ptr<ByteSource>& file, std::shared_ptr<Counts> counts)
        : ByteSource(file->name(), file), counts_(std::move(counts)) {}

    std::optional<std::uint64_t> size() const override { return upstream().size(); }
    bool is_remote() const override { return true; }
    absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
      counts_->bytes += out.size();
      return upstream().Read(offset, out);
    }
    absl::Status CheckUnchanged() const override {
      ++counts_->checks;
      return upstream().CheckUnchanged();
    }

   private:
    std::shared_ptr<Counts> counts_;
  };

  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
};

}  // namespace loadcombine

#include "serialize/io/atomic_file.h"

#include <algorithm>

#include "core/status.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Writes start and end on multiples of this, so that the page cache can take them in large pages.
constexpr std::size_t kWriteStepBytes = 256 << 10;
// A file that will be synced is sent to the disk while it is written. See save-synced in
// scripts/bench.
constexpr std::uint64_t kWritebackStepBytes = 4 << 20;

}  // namespace

absl::Status AtomicFile::Open(const fs::path& path) {
  if (!path.has_filename() || path.native().find('\0') != std::string::npos) {
    return InvalidArgument("this is not the name of a file");
  }
  if (!overwrite_) LC_RETURN_IF_ERROR(RequireAbsent(path));
  // Standard output may be a file that others append to, so it is neither reopened nor replaced.
  LC_ASSIGN_OR_RETURN(file_, path == kStandardOutput
                                 ? FileDescriptor::Duplicate(kStandardOutputDescriptor)
                                 : publisher_.Open(path));
  return absl::OkStatus();
}

void AtomicFile::Reserve(std::uint64_t bytes) {
  if (!publisher_.is_stream() && bytes >= kWriteStepBytes) file_.Preallocate(bytes);
}

// Whole steps are written from the caller's memory. The rest is buffered until it completes a step.
absl::Status AtomicFile::Append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t to_next_step =
        kWriteStepBytes - (written_ + pending_.size()) % kWriteStepBytes;
    std::size_t taken = bytes.size() - bytes.size() % kWriteStepBytes;
    if (to_next_step == kWriteStepBytes && taken > 0) {
      LC_RETURN_IF_ERROR(WriteNext(bytes.first(taken)));
    } else {
      taken = std::min(to_next_step, bytes.size());
      pending_.insert(pending_.end(), bytes.data(), bytes.data() + taken);
      if (taken == to_next_step) LC_RETURN_IF_ERROR(Flush());
    }
    bytes = bytes.subspan(taken);
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::WriteNext(std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(file_.Write(std::nullopt, bytes));
  written_ += bytes.size();
  if (sync_ && !publisher_.is_stream() && written_ - sent_to_disk_ >= kWritebackStepBytes) {
    file_.StartWriteback(sent_to_disk_);
    sent_to_disk_ = written_;
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(Flush());
  return file_.Write(offset, bytes);
}

absl::Status AtomicFile::Flush() {
  LC_RETURN_IF_ERROR(WriteNext(pending_));
  pending_.clear();
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() {
  LC_RETURN_IF_ERROR(Flush());
  if (publisher_.is_stream()) return file_.Close();
  if (sync_) LC_RETURN_IF_ERROR(file_.Sync());
  LC_RETURN_IF_ERROR(publisher_.Publish(std::move(file_), overwrite_));
  return sync_ ? publisher_.SyncNames() : absl::OkStatus();
}

}  // namespace loadcombine

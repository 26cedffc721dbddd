#include "serialize/io/atomic_file.h"

#include <algorithm>

#include "core/platform/paths.h"
#include "core/status.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Writes start and end on multiples of this, so that the page cache can take them in large pages.
constexpr std::size_t kWriteStepBytes = 256 << 10;
// A file that will be synced is sent to the disk while it is written. See save-synced in
// scripts/bench.
constexpr std::uint64_t kWritebackStepBytes = 4 << 20;
constexpr std::uint64_t kOverwritesPerWriteback = 256;
// Enough to keep a disk busy. Discarding a cancelled file has to wait for this much.
constexpr std::uint64_t kMaxBytesInFlight = 32 << 20;
// A file system in memory makes the pages as it preallocates them, which takes time.
constexpr std::uint64_t kReserveStepBytes = 64 << 20;

}  // namespace

absl::Status AtomicFile::Open(const fs::path& path) {
  if (!path.has_filename() || StringOf(path).find('\0') != std::string::npos) {
    return InvalidArgument("this is not the name of a file");
  }
  if (!overwrite_) LC_RETURN_IF_ERROR(RequireAbsent(path));
  // Standard output may be a file that others append to, so it is neither reopened nor replaced.
  LC_ASSIGN_OR_RETURN(file_, path == kStandardOutput
                                 ? FileDescriptor::Duplicate(kStandardOutputDescriptor)
                                 : publisher_.Open(path));
  return absl::OkStatus();
}

absl::Status AtomicFile::Reserve(std::uint64_t bytes) {
  if (publisher_.is_stream() || bytes < kWriteStepBytes) return absl::OkStatus();
  for (std::uint64_t offset = 0; offset < bytes; offset += kReserveStepBytes) {
    LC_RETURN_IF_ERROR(progress_.Report());
    file_.Preallocate(offset, std::min(kReserveStepBytes, bytes - offset));
  }
  return absl::OkStatus();
}

// Whole steps are written from the caller's memory. The rest is buffered until it completes a step.
absl::Status AtomicFile::Append(std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(FlushWholeSteps());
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

// The buffer stays in the L2 cache, so the copy costs less than a second read of `bytes` would.
absl::StatusOr<std::span<const std::byte>> AtomicFile::AppendCopy(
    std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(FlushWholeSteps());
  pending_.insert(pending_.end(), bytes.data(), bytes.data() + bytes.size());
  return std::span<const std::byte>(pending_).last(bytes.size());
}

absl::Status AtomicFile::Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(progress_.Report());
  LC_RETURN_IF_ERROR(Flush());
  if (syncs() && ++overwrites_ % kOverwritesPerWriteback == 0) file_.StartWriteback(0);
  on_disk_ = std::min(on_disk_, offset);
  return file_.Write(offset, bytes);
}

absl::Status AtomicFile::Commit() {
  LC_RETURN_IF_ERROR(Flush());
  if (syncs()) {
    if (written_ > kWritebackStepBytes) file_.StartWriteback(0);
    LC_RETURN_IF_ERROR(AwaitDisk(kWritebackStepBytes));
    LC_RETURN_IF_ERROR(file_.Sync());
  }
  LC_RETURN_IF_ERROR(progress_.Finish());
  if (publisher_.is_stream()) return file_.Close();
  return publisher_.Publish(std::move(file_), overwrite_, sync_);
}

absl::Status AtomicFile::FlushWholeSteps() {
  const std::size_t beyond_step = (written_ + pending_.size()) % kWriteStepBytes;
  if (pending_.size() <= beyond_step) return absl::OkStatus();
  LC_RETURN_IF_ERROR(WriteNext(std::span(pending_).first(pending_.size() - beyond_step)));
  pending_.erase(pending_.begin(), pending_.end() - static_cast<std::ptrdiff_t>(beyond_step));
  return absl::OkStatus();
}

absl::Status AtomicFile::Flush() {
  LC_RETURN_IF_ERROR(WriteNext(pending_));
  pending_.clear();
  return absl::OkStatus();
}

absl::Status AtomicFile::WriteNext(std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(file_.Write(std::nullopt, bytes));
  written_ += bytes.size();
  if (!syncs() || written_ - sent_to_disk_ < kWritebackStepBytes) return absl::OkStatus();
  file_.StartWriteback(sent_to_disk_);
  sent_to_disk_ = written_;
  return AwaitDisk(kMaxBytesInFlight);
}

// `bytes_to_leave` is at least one step.
absl::Status AtomicFile::AwaitDisk(std::uint64_t bytes_to_leave) {
  for (; written_ - on_disk_ > bytes_to_leave; on_disk_ += kWritebackStepBytes) {
    LC_RETURN_IF_ERROR(file_.AwaitWriteback(on_disk_, kWritebackStepBytes));
    LC_RETURN_IF_ERROR(progress_.Report());
  }
  return absl::OkStatus();
}

}  // namespace loadcombine

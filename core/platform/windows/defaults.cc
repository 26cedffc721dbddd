// The optional parts that the Windows back end leaves out, beyond those of generic/defaults.cc.
#include "core/platform/file_descriptor.h"
#include "core/platform/platform.h"
#include "core/platform/read_queue.h"
#include "core/status.h"

namespace loadcombine {
namespace {

absl::StatusOr<std::size_t> ReadEachPart(const QueuedRead& read) {
  LC_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Duplicate(read.descriptor));
  std::size_t done = 0;
  for (const std::span<std::byte> part : read.parts) {
    LC_ASSIGN_OR_RETURN(const std::size_t got, file.Read(read.offset + done, part));
    done += got;
    if (got < part.size()) break;
  }
  return done;
}

}  // namespace

absl::Status ExcludeFromForks(std::span<std::byte>) { return absl::OkStatus(); }  // There are none.
std::optional<std::uint64_t> MemoryLimitIfExceeded(std::uint64_t) { return std::nullopt; }

std::unique_ptr<ReadRing> ReadRing::Open() { return nullptr; }
ReadQueue::ReadQueue(bool) {}

void ReadQueue::Run(std::span<QueuedRead> reads) {
  for (QueuedRead& read : reads) read.got = ReadEachPart(read).value_or(0);
}

}  // namespace loadcombine

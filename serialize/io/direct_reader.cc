#include "serialize/io/direct_reader.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "core/platform/platform.h"

namespace loadcombine {
namespace {

// One block for the start of a read, and two for its end.
constexpr std::size_t kScratchBytesPerRead = 3 * kDiskBlockBytes;

std::size_t GapToNextBlock(std::uint64_t position) { return -position % kDiskBlockBytes; }

std::span<std::byte> WholeBlocksIn(std::span<std::byte> memory) {
  const std::size_t gap = GapToNextBlock(reinterpret_cast<std::uintptr_t>(memory.data()));
  memory = memory.subspan(std::min(gap, memory.size()));
  return memory.first(memory.size() - memory.size() % kDiskBlockBytes);
}

// The blocks of the file that cover `read`, as a head in scratch memory, a body inside `out`, and a
// tail in scratch memory.
QueuedRead Align(const DirectRead& read, std::byte* scratch) {
  const std::uint64_t begin = read.file->start + read.offset;
  const std::uint64_t end = begin + read.out.size();
  const std::uint64_t first = begin - begin % kDiskBlockBytes;
  const std::size_t head = begin == first ? 0 : kDiskBlockBytes;
  const std::size_t rest = end + GapToNextBlock(end) - first - head;
  const std::span<std::byte> blocks = WholeBlocksIn(read.out);
  const std::size_t body = std::min(blocks.size(), rest);
  return {read.file->file.get(),
          first,
          {{{scratch, head},
            {body == 0 ? scratch : blocks.data(), body},
            {scratch + kDiskBlockBytes, rest - body}}}};
}

// Puts the three parts where they belong. False if the read fell short.
bool Settle(const QueuedRead& aligned, const DirectRead& read) {
  const std::size_t skipped = read.file->start + read.offset - aligned.offset;
  if (aligned.got < skipped + read.out.size()) return false;
  const auto place = [&](const iovec& part, std::size_t position) {
    const std::size_t from = std::max(position, skipped);
    const std::size_t to = std::min(position + part.iov_len, skipped + read.out.size());
    if (from >= to) return;
    const std::byte* landed = static_cast<const std::byte*>(part.iov_base) + (from - position);
    std::byte* home = &read.out[from - skipped];
    if (landed != home) std::memmove(home, landed, to - from);
  };
  const auto& [head, body, tail] = aligned.parts;
  place(body, head.iov_len);  // First, as it may lie where the ends go.
  place(head, 0);
  place(tail, head.iov_len + body.iov_len);
  return true;
}

}  // namespace

// By way of /proc, which gives the same file even if its name has since been given to another.
std::optional<DirectFile> DirectFile::Open(const ByteSource& source) {
  const std::optional<FileRegion> region = source.file_region();
  if (!region) return std::nullopt;
  FileDescriptor file = FileDescriptor::Open(ProcPathOf(region->descriptor), O_RDONLY | O_DIRECT);
  if (!file.valid()) return std::nullopt;
  return DirectFile{std::move(file), region->start};
}

void DirectReader::Read(std::span<DirectRead> reads) {
  for (std::size_t at = 0; at < reads.size(); at += ReadQueue::kDepth) {
    ReadAtOnce(reads.subspan(at, std::min(ReadQueue::kDepth, reads.size() - at)));
  }
}

void DirectReader::ReadAtOnce(std::span<DirectRead> reads) {
  scratch_.resize(std::max(scratch_.size(), reads.size() * kScratchBytesPerRead + kDiskBlockBytes));
  std::vector<QueuedRead> aligned;
  for (const DirectRead& read : reads) {
    aligned.push_back(Align(read, &WholeBlocksIn(scratch_)[aligned.size() * kScratchBytesPerRead]));
  }
  // Before Linux 6.5, a fork can leave the child with the pages that the disk is writing to.
  const ForkWatch forks;
  queue_.Run(aligned);
  if (forks.SawFork()) return;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    reads[i].is_done = Settle(aligned[i], reads[i]);
    if (reads[i].is_done) bytes_read_ += reads[i].out.size();
  }
}

}  // namespace loadcombine

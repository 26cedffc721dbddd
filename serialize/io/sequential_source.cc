#include "serialize/io/sequential_source.h"

#include <algorithm>

#include "core/status.h"

namespace loadcombine {

absl::StatusOr<std::size_t> SequentialSource::Pull(std::span<std::byte> out) {
  if (ended_) return 0;
  LC_ASSIGN_OR_RETURN(const std::size_t got, ReadNext(out));
  pulled_ += got;
  ended_ = got < out.size();
  return got;
}

absl::Status SequentialSource::RewindFor(std::uint64_t offset) {
  if (offset >= buffer_start()) return absl::OkStatus();
  LC_RETURN_IF_ERROR(Rewind());
  pulled_ = 0;
  ended_ = false;
  buffer_.clear();
  return SkipTo(offset).status();
}

std::size_t SequentialSource::CopyBuffered(std::uint64_t offset, std::span<std::byte> out) const {
  if (offset >= pulled_) return 0;
  const std::size_t count = std::min<std::uint64_t>(out.size(), pulled_ - offset);
  std::copy_n(&buffer_[offset - buffer_start()], count, out.begin());
  return count;
}

absl::StatusOr<std::size_t> SequentialSource::Read(std::uint64_t offset, std::span<std::byte> out) {
  LC_RETURN_IF_ERROR(RewindFor(offset));
  if (offset > pulled_) LC_RETURN_IF_ERROR(SkipTo(offset).status());
  const std::size_t copied = CopyBuffered(offset, out);
  if (copied == out.size()) return copied;
  buffer_.clear();
  LC_ASSIGN_OR_RETURN(const std::size_t got, Pull(out.subspan(copied)));
  return copied + got;
}

absl::StatusOr<std::size_t> SequentialSource::Peek(std::uint64_t offset, std::span<std::byte> out) {
  LC_RETURN_IF_ERROR(RewindFor(offset));
  if (offset + out.size() > pulled_) {
    const std::size_t before = buffer_.size();
    buffer_.resize(before + (offset + out.size() - pulled_));
    const absl::StatusOr<std::size_t> got = Pull(std::span(buffer_).subspan(before));
    buffer_.resize(before + got.value_or(0));
    LC_RETURN_IF_ERROR(got.status());
  }
  return CopyBuffered(offset, out);
}

absl::StatusOr<std::uint64_t> SequentialSource::SkipTo(std::uint64_t offset) {
  if (offset <= pulled_) {
    // Erasing only when half the buffer is stale keeps the time linear for many tiny records.
    if (offset > buffer_start() + buffer_.size() / 2) {
      buffer_.erase(buffer_.begin(), buffer_.end() - static_cast<std::ptrdiff_t>(pulled_ - offset));
    }
    return offset;
  }

  buffer_.clear();
  std::vector<std::byte> scratch(std::min<std::uint64_t>(offset - pulled_, 256 << 10));
  while (pulled_ < offset && !ended_) {
    const std::size_t count = std::min<std::uint64_t>(offset - pulled_, scratch.size());
    LC_RETURN_IF_ERROR(Pull(std::span(scratch).first(count)).status());
  }
  return pulled_;
}

}  // namespace loadcombine

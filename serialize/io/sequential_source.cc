#include "serialize/io/sequential_source.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/interruption.h"
#include "core/status.h"

namespace loadcombine {

namespace {

constexpr std::size_t kSkipScratchBytes = 256 << 10;

}  // namespace

absl::StatusOr<std::size_t> SequentialSource::ReadInSteps(std::span<std::byte> out) {
  std::size_t done = 0;
  while (done < out.size()) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    const std::size_t wanted = std::min(out.size() - done, kBytesBetweenPolls);
    LC_ASSIGN_OR_RETURN(const std::size_t got, ReadNext(out.subspan(done, wanted)));
    done += got;
    if (got < wanted) break;
  }
  return done;
}

// Brings the subclass back to `pulled_`, by way of its start.
absl::Status SequentialSource::Resume() {
  LC_RETURN_IF_ERROR(Rewind());
  std::vector<std::byte> scratch(std::min<std::uint64_t>(pulled_, kSkipScratchBytes));
  for (std::uint64_t left = pulled_; left > 0;) {
    const std::size_t count = std::min<std::uint64_t>(left, scratch.size());
    LC_ASSIGN_OR_RETURN(const std::size_t got, ReadInSteps(std::span(scratch).first(count)));
    if (got < count) return Truncated("the data ends earlier than when it was last read");
    left -= got;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::size_t> SequentialSource::Pull(std::span<std::byte> out) {
  if (ended_) return 0;
  absl::StatusOr<std::size_t> got = WithoutExceptions([&]() -> absl::StatusOr<std::size_t> {
    if (!std::exchange(is_at_pulled_, false)) LC_RETURN_IF_ERROR(Resume());
    return ReadInSteps(out);
  });
  if (!got.ok()) {
    // That a stream cannot be rewound is only a consequence of its first failure.
    if (last_failure_.ok() || !absl::IsFailedPrecondition(got.status()))
      last_failure_ = got.status();
    return last_failure_;
  }

  pulled_ += *got;
  ended_ = *got < out.size();
  is_at_pulled_ = true;
  return got;
}

absl::Status SequentialSource::RewindFor(std::uint64_t offset) {
  if (offset >= buffer_start()) return absl::OkStatus();
  LC_RETURN_IF_ERROR(Rewind());
  pulled_ = 0;
  ended_ = false;
  is_at_pulled_ = true;
  buffer_.clear();
  return Skip(offset).status();
}

std::size_t SequentialSource::CopyBuffered(std::uint64_t offset, std::span<std::byte> out) const {
  if (offset >= pulled_) return 0;
  const std::size_t count = std::min<std::uint64_t>(out.size(), pulled_ - offset);
  std::copy_n(&buffer_[offset - buffer_start()], count, out.begin());
  return count;
}

absl::StatusOr<std::size_t> SequentialSource::Read(std::uint64_t offset, std::span<std::byte> out) {
  const std::lock_guard lock(mutex_);
  LC_RETURN_IF_ERROR(RewindFor(offset));
  if (offset > pulled_) LC_RETURN_IF_ERROR(Skip(offset).status());
  const std::size_t copied = CopyBuffered(offset, out);
  if (copied == out.size()) return copied;
  buffer_.clear();
  LC_ASSIGN_OR_RETURN(const std::size_t got, Pull(out.subspan(copied)));
  return copied + got;
}

absl::StatusOr<std::size_t> SequentialSource::Peek(std::uint64_t offset, std::span<std::byte> out) {
  const std::lock_guard lock(mutex_);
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
  const std::lock_guard lock(mutex_);
  return Skip(offset);
}

absl::StatusOr<std::uint64_t> SequentialSource::Skip(std::uint64_t offset) {
  if (offset <= pulled_) {
    // Erasing only when half the buffer is stale keeps the time linear for many tiny records.
    if (offset > buffer_start() + buffer_.size() / 2) {
      buffer_.erase(buffer_.begin(), buffer_.end() - static_cast<std::ptrdiff_t>(pulled_ - offset));
    }
    return offset;
  }

  buffer_.clear();
  std::vector<std::byte> scratch(std::min<std::uint64_t>(offset - pulled_, kSkipScratchBytes));
  while (pulled_ < offset && !ended_) {
    const std::size_t count = std::min<std::uint64_t>(offset - pulled_, scratch.size());
    LC_RETURN_IF_ERROR(Pull(std::span(scratch).first(count)).status());
  }
  return pulled_;
}

}  // namespace loadcombine

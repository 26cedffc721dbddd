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
  if (offset >= kept_from()) return absl::OkStatus();
  LC_RETURN_IF_ERROR(Rewind());
  pulled_ = 0;
  ended_ = false;
  kept_.clear();
  return SkipTo(offset).status();
}

std::size_t SequentialSource::CopyKept(std::uint64_t offset, std::span<std::byte> out) const {
  if (offset >= pulled_) return 0;
  const std::size_t count = std::min<std::uint64_t>(out.size(), pulled_ - offset);
  std::copy_n(&kept_[offset - kept_from()], count, out.begin());
  return count;
}

absl::StatusOr<std::size_t> SequentialSource::Read(std::uint64_t offset, std::span<std::byte> out) {
  LC_RETURN_IF_ERROR(RewindFor(offset));
  if (offset > pulled_) LC_RETURN_IF_ERROR(SkipTo(offset).status());
  const std::size_t copied = CopyKept(offset, out);
  if (copied == out.size()) return copied;
  kept_.clear();
  LC_ASSIGN_OR_RETURN(const std::size_t got, Pull(out.subspan(copied)));
  return copied + got;
}

absl::StatusOr<std::size_t> SequentialSource::Peek(std::uint64_t offset, std::span<std::byte> out) {
  LC_RETURN_IF_ERROR(RewindFor(offset));
  if (offset + out.size() > pulled_) {
    const std::size_t before = kept_.size();
    kept_.resize(before + (offset + out.size() - pulled_));
    const absl::StatusOr<std::size_t> got = Pull(std::span(kept_).subspan(before));
    kept_.resize(before + got.value_or(0));
    LC_RETURN_IF_ERROR(got.status());
  }
  return CopyKept(offset, out);
}

absl::StatusOr<std::uint64_t> SequentialSource::SkipTo(std::uint64_t offset) {
  if (offset <= pulled_) {
    // Dropping only when half is stale keeps a run of tiny records linear.
    if (offset > kept_from() + kept_.size() / 2) {
      kept_.erase(kept_.begin(), kept_.end() - static_cast<std::ptrdiff_t>(pulled_ - offset));
    }
    return offset;
  }
  kept_.clear();
  std::vector<std::byte> scratch(std::min<std::uint64_t>(offset - pulled_, 256 << 10));
  while (pulled_ < offset && !ended_) {
    const std::size_t count = std::min<std::uint64_t>(offset - pulled_, scratch.size());
    LC_RETURN_IF_ERROR(Pull(std::span(scratch).first(count)).status());
  }
  return pulled_;
}

}  // namespace loadcombine

#include "serialize/io/cursor.h"

#include <algorithm>

namespace loadcombine {
namespace {

// Between large payloads only a header is worth reading. Among tiny ones the window grows, so that
// one system call covers many records.
constexpr std::size_t kMinWindowBytes = 1 << 10;
constexpr std::size_t kMaxWindowBytes = 256 << 10;

constexpr const char* kFromSource = "loadcombine/from-source";

absl::Status MarkedAsFromSource(absl::Status failure) {
  failure.SetPayload(kFromSource, {});
  return failure;
}

}  // namespace

bool IsParseError(const absl::Status& failure) {
  return !absl::IsResourceExhausted(failure) && !absl::IsCancelled(failure) &&
         !failure.GetPayload(kFromSource);
}

absl::Status DefaultToDamaged(absl::Status status) {
  const bool is_bad_input = absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status);
  if (!is_bad_input || !IsParseError(status) || HasErrorKind(status)) return status;
  return WithErrorKind(ErrorKind::kDamaged, std::move(status));
}

absl::Status CutShort(std::string_view what, std::uint64_t offset, std::uint64_t wanted,
                      std::uint64_t available) {
  return Truncated(what, " needs ", Counted(wanted, "byte"), " at offset ", offset, " but ",
                   available == 0 ? "the data ends there" : Cat("only ", available, " remain"),
                   "; the file is incomplete or damaged");
}

Cursor::Cursor(ByteSource& source)
    : source_(source), size_(source.size()), window_(kMinWindowBytes) {
  if (const std::byte* memory = source.memory()) {
    ahead_ = std::string_view(reinterpret_cast<const char*>(memory), size_.value_or(0));
  }
}

// A stream's size is not known, so the buffer grows only with the bytes that are really there.
absl::Status Cursor::Refill(std::size_t count) {
  if (source_.memory() != nullptr) return absl::OkStatus();
  if (size_) return Fetch(std::min<std::uint64_t>(std::max(count, window_), *size_ - offset_));
  for (std::size_t asked = ahead_.size(); ahead_.size() == asked && asked < count;) {
    asked = std::max(window_, std::min(count, 2 * asked));
    LC_RETURN_IF_ERROR(Fetch(asked));
  }
  return absl::OkStatus();
}

absl::Status Cursor::Fetch(std::size_t count) {
  if (count <= ahead_.size()) return absl::OkStatus();
  ahead_ = {};
  if (buffer_.size() < count) buffer_.resize(count);
  const absl::StatusOr<std::size_t> got =
      source_.Peek(offset_, std::as_writable_bytes(std::span(buffer_).first(count)));
  if (!got.ok()) return MarkedAsFromSource(got.status());
  ahead_ = std::string_view(buffer_).substr(0, *got);
  window_ = std::min(window_ * 2, kMaxWindowBytes);
  return absl::OkStatus();
}

absl::Status Cursor::Require(std::uint64_t count, std::string_view what) {
  if (size_) {
    const std::uint64_t rest = *size_ - offset_;
    return count <= rest ? absl::OkStatus() : CutShort(what, offset_, count, rest);
  }
  const std::size_t sample = std::min<std::uint64_t>(count / 1024, 64 << 20);
  LC_ASSIGN_OR_RETURN(const std::string_view seen, Peek(sample));
  return seen.size() == sample ? absl::OkStatus() : CutShort(what, offset_, count, seen.size());
}

absl::Status Cursor::Skip(std::uint64_t count, std::string_view what) {
  if (size_) {
    LC_RETURN_IF_ERROR(Require(count, what));
  } else {
    const absl::StatusOr<std::uint64_t> reached = source_.SkipTo(offset_ + count);
    if (!reached.ok()) return MarkedAsFromSource(reached.status());
    if (*reached - offset_ < count) return CutShort(what, offset_, count, *reached - offset_);
  }
  if (count > ahead_.size() + 4 * kMinWindowBytes) window_ = kMinWindowBytes;
  ahead_.remove_prefix(std::min<std::uint64_t>(count, ahead_.size()));
  offset_ += count;
  return absl::OkStatus();
}

}  // namespace loadcombine

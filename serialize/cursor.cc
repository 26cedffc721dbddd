#include "serialize/cursor.h"

#include <algorithm>

namespace loadcombine {
namespace {

// Between large payloads only a header is worth reading. Among tiny ones the window grows, so that
// one system call covers many records.
constexpr std::size_t kSmallestWindow = 1 << 10;
constexpr std::size_t kLargestWindow = 256 << 10;

// A request costs as much as many kilobytes, so a few small records come with each header.
std::size_t FirstWindowOf(const ByteSource& source) {
  return source.is_remote() ? 32 << 10 : kSmallestWindow;
}

}  // namespace

absl::Status CutShort(std::string_view what, std::uint64_t offset, std::uint64_t wanted,
                      std::uint64_t available) {
  return Unavailable(what, " needs ", Counted(wanted, "byte"), " at offset ", offset, " but ",
                     available == 0 ? "the data ends there" : Cat("only ", available, " remain"),
                     "; the file is incomplete or damaged");
}

Cursor::Cursor(ByteSource& source)
    : source_(source), size_(source.size()), window_(FirstWindowOf(source)) {
  if (const std::byte* memory = source.memory()) {
    ahead_ = std::string_view(reinterpret_cast<const char*>(memory), size_.value_or(0));
  }
}

absl::Status Cursor::Refill(std::size_t count) {
  if (source_.memory() != nullptr) return absl::OkStatus();
  std::uint64_t wanted = std::max(count, window_);
  if (size_) wanted = std::min(wanted, *size_ - offset_);
  if (wanted <= ahead_.size()) return absl::OkStatus();
  ahead_ = {};
  if (buffer_.size() < wanted) buffer_.resize(wanted);
  LC_ASSIGN_OR_RETURN(
      const std::size_t got,
      source_.Peek(offset_, std::as_writable_bytes(std::span(buffer_).first(wanted))));
  ahead_ = std::string_view(buffer_).substr(0, got);
  window_ = std::min(window_ * 2, kLargestWindow);
  return absl::OkStatus();
}

absl::Status Cursor::Require(std::uint64_t count, std::string_view what) const {
  if (size_ && count > *size_ - offset_) return CutShort(what, offset_, count, *size_ - offset_);
  return absl::OkStatus();
}

absl::Status Cursor::Skip(std::uint64_t count, std::string_view what) {
  if (size_) {
    LC_RETURN_IF_ERROR(Require(count, what));
  } else {
    LC_ASSIGN_OR_RETURN(const std::uint64_t reached, source_.SkipTo(offset_ + count));
    if (reached - offset_ < count) return CutShort(what, offset_, count, reached - offset_);
  }
  if (count > ahead_.size() + 4 * kSmallestWindow) window_ = FirstWindowOf(source_);
  ahead_.remove_prefix(std::min<std::uint64_t>(count, ahead_.size()));
  offset_ += count;
  return absl::OkStatus();
}

}  // namespace loadcombine

// Reads small fields from a byte source in order, and never past its end.
#pragma once

#include <absl/base/attributes.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <bit>
#include <cstring>
#include <string>
#include <string_view>

#include "core/status.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

static_assert(std::endian::native == std::endian::little, "payloads are used as they are stored");

// The error for a field that runs past the end of the data.
absl::Status CutShort(std::string_view what, std::uint64_t offset, std::uint64_t wanted,
                      std::uint64_t available);

// False for an interruption, and for a failure of the source itself or of the memory. Those say
// nothing about the bytes.
bool IsParseError(const absl::Status& failure);

// For what a parser returned: a parse error that has no kind yet is kDamaged.
absl::Status DefaultToDamaged(absl::Status status);

// In each call, `what` names the field for the error. Views last until the next call.
//
// The reads are forced inline: in a unity build GCC stops inlining them, and each header has
// several.
class Cursor {
 public:
  explicit Cursor(ByteSource& source);

  std::uint64_t offset() const { return offset_; }

  bool is_stream() const { return !size_; }

  // The next bytes, as far as they need no read.
  std::string_view buffered() const { return ahead_; }

  // The next `count` bytes, or fewer at the end of the source. Does not advance.
  ABSL_ATTRIBUTE_ALWAYS_INLINE absl::StatusOr<std::string_view> Peek(std::size_t count) {
    if (ahead_.size() < count) LC_RETURN_IF_ERROR(Refill(count));
    return ahead_.substr(0, count);
  }

  ABSL_ATTRIBUTE_ALWAYS_INLINE absl::StatusOr<std::string_view> Take(std::size_t count,
                                                                     std::string_view what) {
    LC_ASSIGN_OR_RETURN(const std::string_view bytes, Peek(count));
    if (bytes.size() < count) return CutShort(what, offset_, count, bytes.size());
    ahead_.remove_prefix(count);
    offset_ += count;
    return bytes;
  }

  template <typename Integer>
  ABSL_ATTRIBUTE_ALWAYS_INLINE absl::StatusOr<Integer> Read(std::string_view what) {
    LC_ASSIGN_OR_RETURN(const std::string_view bytes, Take(sizeof(Integer), what));
    Integer value;
    std::memcpy(&value, bytes.data(), sizeof(value));
    return value;
  }

  // Fails if the source ends within the next `count` bytes. A stream must show only a thousandth
  // of them, or 64 MiB, which is enough to keep a tiny one from causing a large allocation.
  absl::Status Require(std::uint64_t count, std::string_view what);

  // Passes over `count` bytes, and lets a stream forget all before them.
  absl::Status Skip(std::uint64_t count, std::string_view what);

 private:
  absl::Status Refill(std::size_t count);
  absl::Status Fetch(std::size_t count);

  ByteSource& source_;
  std::optional<std::uint64_t> size_;
  std::uint64_t offset_ = 0;
  std::string_view ahead_;  // The bytes from offset_ on that are buffered.
  std::string buffer_;
  std::size_t window_;
};

}  // namespace loadcombine

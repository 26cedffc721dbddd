// What kind of failure a status reports.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string_view>

namespace loadcombine {

// Status codes follow Paddle, which gives one code to a missing file, a truncated one and a failing
// disk. The kind tells them apart. A later release may add kinds.
enum class ErrorKind : std::uint8_t {
  kOther,        // A wrong argument, an I/O error, a lack of memory, or a cancellation.
  kMissing,      // A file does not exist.
  kTruncated,    // A file ends before its content does.
  kDamaged,      // The bytes break their format's rules, or fail a checksum.
  kChanged,      // A file was written to while it was being read.
  kMismatched,   // A valid file is not what its program, its index or the caller expects.
  kUnsupported,  // A format, a dtype or a feature that this library does not handle.
  kOverLimit,    // A file asks for more than a limit allows.
};

// The kind that `status` was given. Without one, DataLoss is kDamaged, Unimplemented is
// kUnsupported, and any other code, OK included, is kOther.
ErrorKind ErrorKindOf(const absl::Status& status);

// Gives a failure its kind, as a ByteSource or FileTree of your own should. OK stays OK.
absl::Status WithErrorKind(ErrorKind kind, absl::Status status);

// "other", "missing", "truncated", "damaged", "changed", "mismatched", "unsupported" or
// "over_limit".
std::string_view NameOf(ErrorKind kind);

}  // namespace loadcombine

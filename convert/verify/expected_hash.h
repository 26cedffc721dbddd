// A hash that a file should have.
#pragma once

#include <absl/strings/ascii.h>

#include <algorithm>
#include <chrono>

#include "core/platform/file_descriptor.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/convert/hashes.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {

inline constexpr std::size_t kSha1Digits = 40;
inline constexpr std::size_t kSha256Digits = 64;

inline bool IsHexOfLength(std::string_view text, std::size_t digits) {
  return text.size() == digits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

// Errors name the file.
inline absl::StatusOr<std::chrono::nanoseconds> ModifiedAt(const std::filesystem::path& path) {
  const absl::StatusOr<FileInfo> info = InfoOfPath(path, "cannot check the file");
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(path)), info.status()));
  return info->modified;
}

// Whether a file was written after its hash was recorded. Like huggingface_hub, it allows a second
// for file systems whose times are coarse.
inline bool IsModifiedSince(std::chrono::duration<double> modified,
                            std::chrono::duration<double> recorded) {
  return modified - std::chrono::seconds(1) > recorded;
}

struct ExpectedHash {
  HashComparison comparison;  // With no `actual` yet.
  // What the digits may be instead, where their origin does not say. It is tried on a mismatch.
  std::optional<HashAlgorithm> other_algorithm;
  std::optional<std::uint64_t> bytes;  // The file's size, if the origin has it.

  bool is_given = false;  // By HashOptions::sums.
  bool is_older_than_file = false;

  // Both go into messages, and are safe to print.
  std::string described;  // Such as "line 3 of SHA256SUMS".
  std::string advice;     // What to do about a mismatch.
};

}  // namespace loadcombine

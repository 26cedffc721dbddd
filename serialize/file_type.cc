#include "serialize/file_type.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "core/status.h"
#include "serialize/cursor.h"

namespace loadcombine {
namespace {

using std::string_view_literals::operator""sv;

// A ProgramDesc starts with its first block (field 1, and a length), whose index (field 1) is 0 and
// is followed by its parent (field 2).
bool IsProgramDesc(std::string_view head) {
  if (!head.starts_with('\x0a')) return false;
  std::size_t length_end = 1;
  while (length_end < head.size() && (head[length_end] & 0x80) != 0) ++length_end;
  return length_end < head.size() && head.substr(length_end + 1).starts_with("\x08\x00\x10"sv);
}

}  // namespace

bool IsText(std::string_view head) {
  return head.size() >= 8 && std::none_of(head.begin(), head.end(), [](unsigned char c) {
           return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
         });
}

std::string_view TrimStart(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

bool IsJsonObject(std::string_view head) {
  return IsText(head) && TrimStart(head).starts_with('{');
}

std::optional<ProgramFormat> ProgramFormatOf(std::string_view head) {
  if (IsProgramDesc(head)) return ProgramFormat::kProtobuf;
  if (IsJsonObject(head) && head.find("\"base_code\"") != std::string_view::npos) {
    return ProgramFormat::kJson;
  }
  return std::nullopt;
}

absl::StatusOr<bool> StartsLikeProgram(ByteSource& source) {
  Cursor cursor(source);
  const absl::StatusOr<std::string_view> head = cursor.Peek(kHeadBytes);
  if (!head.ok()) return Within(source.name(), head.status());
  return ProgramFormatOf(*head).has_value();
}

absl::StatusOr<std::optional<Packing>> PackingOf(ByteSource& source) {
  std::array<char, kHeadBytes> bytes{};
  LC_RETURN_IF_ERROR(
      Within(source.name(), source.Peek(0, std::as_writable_bytes(std::span(bytes))).status()));
  const std::string_view head(bytes.data(), bytes.size());
  if (head[0] != '\0' &&
      (head.substr(257, 6) == "ustar\0"sv || head.substr(257, 8) == "ustar  \0"sv)) {
    return Packing::kTar;
  }
  // A vocabulary starts with its count, which could be either magic number below. But the upper
  // halves of that count and of its first length are zero.
  if (head.substr(4, 4) == "\0\0\0\0"sv && head.substr(12, 4) == "\0\0\0\0"sv) return std::nullopt;
  if (head.starts_with("\x1f\x8b\x08")) return Packing::kGzip;
  return head.starts_with("PK\x03\x04") ? std::optional(Packing::kZip) : std::nullopt;
}

}  // namespace loadcombine

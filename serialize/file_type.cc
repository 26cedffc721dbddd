#include "serialize/file_type.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "core/status.h"
#include "serialize/cursor.h"

namespace loadcombine {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view diagnosis;
};

constexpr std::string_view kPickle =
    "this is a Python pickle, such as a .pdparams checkpoint; export the model with "
    "paddle.jit.save to get a combined parameter file";

constexpr std::string_view kErrorPage = "this is an HTML or XML page; the download may have failed";

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "\x1f\x8b\x08", "this is a gzip file; unpack it first"},
    {0, "PK\x03\x04", "this is a zip archive or a PyTorch checkpoint, not Paddle parameters"},
    {0, "\xfd\x37zXZ", "this is an xz file; unpack it first"},
    {4, "1AY&SY", "this is a bzip2 file; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "this is a zstd file; unpack it first"},
    {257, "ustar", "this is a tar archive; unpack it first"},
    {8, "{\"", "this is a safetensors file, not Paddle parameters"},
    {0, "\x80\x02}", kPickle},
    {0, "\x80\x03}", kPickle},
    {0, "\x80\x04\x95", kPickle},
    {0, "\x89PNG", "this is a PNG image, not a model"},
    {0, "\xff\xd8\xff", "this is a JPEG image, not a model"},
});

bool IsText(std::string_view head) {
  return head.size() >= 8 && std::none_of(head.begin(), head.end(), [](unsigned char c) {
           return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
         });
}

std::string_view TrimStart(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// A ProgramDesc starts with its first block (field 1, and a length), whose index (field 1) is 0 and
// is followed by its parent (field 2).
bool IsProgramDesc(std::string_view head) {
  if (!head.starts_with('\x0a')) return false;
  std::size_t length_end = 1;
  while (length_end < head.size() && (head[length_end] & 0x80) != 0) ++length_end;
  return length_end < head.size() && head.substr(length_end + 1).starts_with("\x08\x00\x10"sv);
}

std::string DescribeLfsPointer(std::string_view head) {
  constexpr std::string_view kSizeLine = "\nsize ";
  std::string_view size;
  if (const std::size_t at = head.find(kSizeLine); at != std::string_view::npos) {
    size = head.substr(at + kSizeLine.size());
    size = size.substr(0, size.find_first_not_of("0123456789"));
  }
  return Cat("this is a Git LFS pointer that stands for ",
             size.empty() ? "the real file" : Cat("a file of ", size, " bytes"),
             "; run `git lfs pull` to fetch it");
}

}  // namespace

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

bool StartsLikeProgram(ByteSource& source) {
  return ProgramFormatOf(Cursor(source).Peek(kHeadBytes).value_or("")).has_value();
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

std::optional<std::string> DiagnoseStandIn(std::string_view head) {
  head = TrimStart(head);
  if (head.starts_with("version https://git-lfs")) return DescribeLfsPointer(head);
  const std::string lower = absl::AsciiStrToLower(Cat(head));
  const bool is_page =
      lower.starts_with("<!doctype") || lower.starts_with("<html") || lower.starts_with("<?xml");
  return is_page ? std::optional(std::string(kErrorPage)) : std::nullopt;
}

std::optional<std::string> DiagnoseForeignFile(std::string_view head) {
  if (ProgramFormatOf(head)) return "this is a model's program, not its parameters";
  if (IsText(head)) {
    head = TrimStart(head);
    if (auto diagnosis = DiagnoseStandIn(head)) return diagnosis;
    if (head.starts_with('<')) return std::string(kErrorPage);
    return "this is a text file, not a model";
  }
  for (const auto& [offset, magic, diagnosis] : kSignatures) {
    if (offset < head.size() && head.substr(offset).starts_with(magic))
      return std::string(diagnosis);
  }
  return std::nullopt;
}

}  // namespace loadcombine

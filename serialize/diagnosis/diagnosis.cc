#include "serialize/diagnosis/diagnosis.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/status.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view diagnosis;
};

constexpr std::string_view kErrorPage = "this is an HTML or XML page; the download may have failed";

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "\x1f\x8b\x08", "this is a gzip file; unpack it first"},
    {0, "PK\x03\x04", "this is a zip archive or a PyTorch checkpoint, not Paddle parameters"},
    {0, "\xfd\x37zXZ", "this is an xz file; unpack it first"},
    {4, "1AY&SY", "this is a bzip2 file; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "this is a zstd file; unpack it first"},
    {257, "ustar", "this is a tar archive; unpack it first"},
    {0, "\x89PNG", "this is a PNG image, not a model"},
    {0, "Salted__", "this was encrypted by OpenSSL; decrypt it first"},
    {0, "\x89HDF", "this is an HDF5 file, not Paddle parameters"},
    {0, "\x93NUMPY", "this is a NumPy array, not Paddle parameters"},
    {0, "GGUF", "this is a GGUF model, not Paddle parameters"},
    {0, "\xff\xd8\xff", "this is a JPEG image, not a model"},
});

// For the kernels, which read combined files only.
std::string DescribeCheckpoint(CheckpointFormat format) {
  constexpr std::array kNames = {"a safetensors file", "a PyTorch checkpoint",
                                 "a Python pickle, such as a .pdparams checkpoint",
                                 "the index of a sharded checkpoint"};
  return Cat("this is ", kNames.at(static_cast<std::size_t>(format)),
             "; `loadcombine convert` turns it into a combined parameter file");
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

std::size_t Occurrences(std::string_view bytes, std::string_view part) {
  std::size_t count = 0;
  for (auto at = bytes.find(part); at != bytes.npos; at = bytes.find(part, at + 1)) ++count;
  return count;
}

// One byte in 256 of a payload is a line feed or a 0x1A, and one in 16 million starts a U+FFFD.
std::optional<std::string> DiagnoseTextMode(std::string_view sample, bool is_whole_and_short) {
  if (const std::size_t feeds = Occurrences(sample, "\n");
      feeds > 0 && feeds == Occurrences(sample, "\r\n")) {
    return "every line feed follows a carriage return, so it was likely copied in text mode; copy "
           "it again as binary";
  }
  constexpr std::size_t kSignOfChance = 8;  // The pair that is gone would be as common as these.
  if (Occurrences(sample, "\r\n") == 0 && Occurrences(sample, "\n\r") >= kSignOfChance &&
      Occurrences(sample, "\r\r") >= kSignOfChance) {
    return "no line feed follows a carriage return, so it may have been copied in text mode; copy "
           "it again as binary";
  }
  if (Occurrences(sample, "\xef\xbf\xbd") > 4 + sample.size() / 1024) {
    return "it is full of Unicode replacement characters, so it was likely read in text mode; copy "
           "it again as binary";
  }
  constexpr std::size_t kShortestRecord = 23;
  // A long run of few values, such as zeros, has no reason to hold one.
  if (is_whole_and_short && sample.size() >= kShortestRecord &&
      sample.find('\x1a') >= sample.size() - 1 &&
      (sample.size() < 1024 || std::set(sample.begin(), sample.end()).size() > 64)) {
    return "it stops before any byte 0x1A, so it may have been read in text mode, which ends there";
  }
  return std::nullopt;
}

}  // namespace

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
  if (head.starts_with("\r\n") && ProgramFormatOf(head.substr(1)) == ProgramFormat::kProtobuf) {
    return "this is a model's program that was copied in text mode; copy it again as binary";
  }
  if (const auto format = CheckpointFormatOf(head)) return DescribeCheckpoint(*format);
  if (IsText(head)) {
    head = TrimStart(head);
    if (auto diagnosis = DiagnoseStandIn(head)) return diagnosis;
    if (head.starts_with('<')) return std::string(kErrorPage);
    // A short ciphertext can lack control bytes by chance, but is hardly ever UTF-8. The head may
    // end inside a character.
    if (FindInvalidUtf8(head).value_or(head.size()) + 3 >= head.size())
      return "this is a text file, not a model";
  }
  for (const auto& [offset, magic, diagnosis] : kSignatures) {
    if (offset < head.size() && head.substr(offset).starts_with(magic))
      return std::string(diagnosis);
  }
  return std::nullopt;
}

std::string DiagnoseNoProgram(std::string_view head) {
  if (head.empty()) return "the file is empty";
  if (auto diagnosis = DiagnoseForeignFile(head)) return *diagnosis;
  const bool starts_like_tensor = head.size() > 16 && head.find_first_not_of('\0') == 16;
  if (starts_like_tensor) return "this is a parameter file, not a program; the two may be swapped";
  if (head.starts_with('\x0a') && head.ends_with('\x08') && head.size() < 8)
    return "the program was cut at its first zero byte, as a C string is";
  return "this is not a Paddle program; it may be encrypted, or decrypted with the wrong key";
}

std::optional<std::string> DiagnosePadding(std::string_view bytes) {
  const std::size_t count = bytes.empty() ? 0 : static_cast<std::uint8_t>(bytes.back());
  if (count == 0 || count > std::min(bytes.size(), kMaxPaddingBytes) ||
      bytes.find_first_not_of(bytes.back(), bytes.size() - count) != bytes.npos) {
    return std::nullopt;
  }
  return Cat("it ends in ", Counted(count, "byte"),
             " of PKCS#7 padding; remove that after decrypting");
}

// The first 16 bytes of any record are mostly zero, and those of a ciphertext are not.
std::optional<std::string> DiagnoseNoRecords(std::string_view head) {
  if (auto diagnosis = DiagnoseForeignFile(head)) return diagnosis;
  const bool has_no_zero = head.size() < kHeadBytes && head.find('\0') == std::string_view::npos;
  const std::string_view start = head.substr(0, 16);
  if (start.size() < 16) {
    if (!has_no_zero) return std::nullopt;
    return Cat("the data ends after ", Counted(head.size(), "byte"),
               "; it is incomplete, or was cut at its first zero byte, as a C string is");
  }
  if (std::count(start.begin(), start.end(), '\0') > 3) return std::nullopt;
  return Cat(
      "this does not start as a parameter file does; it may be encrypted, decrypted with the wrong "
      "key, or another kind of file",
      has_no_zero ? ", and perhaps also cut at its first zero byte, as a C string is" : "");
}

std::optional<std::string> DiagnoseDamage(ByteSource& source, const Symptoms& symptoms) {
  const std::string_view tail = symptoms.tail;
  if (!tail.empty() && static_cast<std::uint8_t>(tail.front()) == tail.size()) {
    if (auto diagnosis = DiagnosePadding(tail)) return diagnosis;
  }
  Cursor cursor(source);
  constexpr std::size_t kSampleBytes = 1 << 20;
  const std::string_view sample =
      source.size() ? cursor.Peek(kSampleBytes).value_or("") : symptoms.head;
  const bool is_whole = sample.size() < (source.size() ? kSampleBytes : kHeadBytes);
  if (auto diagnosis = DiagnoseTextMode(sample, is_whole && symptoms.ends_early && tail.empty())) {
    return diagnosis;
  }
  if (tail.empty()) return std::nullopt;
  return Cat("the last ", Counted(tail.size(), "byte"), " may be padding that decryption left");
}

}  // namespace loadcombine

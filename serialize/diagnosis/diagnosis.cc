#include "serialize/diagnosis/diagnosis.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/text.h"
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
    {0, "PK\x05\x06", "this is an empty zip archive"},
    {0, "\xfd\x37zXZ", "this is an xz file; unpack it first"},
    {4, "1AY&SY", "this is a bzip2 file; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "this is a zstd file; unpack it first"},
    {257, "ustar", "this is a tar archive; unpack it first"},
    {0, "\x89PNG", "this is a PNG image, not a model"},
    {0, "Salted__", "this was encrypted by OpenSSL; decrypt it first"},
    {0, "\x89HDF", "this is an HDF5 file, not Paddle parameters"},
    {0, "\x93NUMPY", "this is a NumPy array, not Paddle parameters"},
    {4, "TFL3", "this is a TensorFlow Lite model, not Paddle parameters"},
    {0, "7z\xbc\xaf", "this is a 7z archive; unpack it first"},
    {0, "Rar!\x1a", "this is a RAR archive; unpack it first"},
    {0, "\177ELF", "this is an executable or a shared library, not a model"},
    {0, "\xff\xd8\xff", "this is a JPEG image, not a model"},
});

// For the kernels, which read combined files only.
std::optional<std::string> DescribeCheckpoint(std::string_view head) {
  const char* name = StartsLikeSafetensors(head)   ? "a safetensors file"
                     : StartsLikeLegacyTorch(head) ? "a PyTorch checkpoint"
                     : StartsLikePickle(head) ? "a Python pickle, such as a .pdparams checkpoint"
                     : StartsLikeShardIndex(head) ? "the index of a sharded checkpoint"
                     : StartsLikeOnnx(head)       ? "an ONNX model"
                     : StartsLikeGguf(head)       ? "a GGUF model"
                                                  : nullptr;
  if (name == nullptr) return std::nullopt;
  return Cat("this is ", name, "; `loadcombine convert` turns it into a combined parameter file");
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

// One byte in 256 of a payload is a line feed, and one in 16 million starts a U+FFFD. A text-mode
// read that stopped at a 0x1A leaves no trace, and looks like any other cut.
std::optional<std::string> DiagnoseTextMode(std::string_view sample) {
  if (const std::size_t feeds = Occurrences(sample, "\n");
      feeds > 0 && feeds == Occurrences(sample, "\r\n")) {
    return "every line feed follows a carriage return, so it was likely copied in text mode; copy "
           "it again as binary";
  }

  // In arbitrary bytes CR LF is as common as LF CR and CR CR. If those occur and it never does, a
  // copy has turned it into LF.
  constexpr std::size_t kMinPairs = 8;
  if (Occurrences(sample, "\r\n") == 0 && Occurrences(sample, "\n\r") >= kMinPairs &&
      Occurrences(sample, "\r\r") >= kMinPairs) {
    return "no line feed follows a carriage return, so it may have been copied in text mode; copy "
           "it again as binary";
  }

  if (Occurrences(sample, "\xef\xbf\xbd") > 4 + sample.size() / 1024) {
    return "it is full of Unicode replacement characters, so it was likely read in text mode; copy "
           "it again as binary";
  }

  return std::nullopt;
}

// Whether it starts with eight ASCII characters of `width` bytes each, in either byte order.
bool StartsLikeWideText(std::string_view head, std::size_t width) {
  constexpr std::size_t kCharacters = 8;
  if (head.substr(0, width).find('\xfe') != head.npos)  // A byte-order mark.
    head.remove_prefix(std::min(width, head.size()));
  if (head.size() < kCharacters * width) return false;

  const std::size_t low_byte = head[0] == '\0' ? width - 1 : 0;
  for (std::size_t i = 0; i < kCharacters * width; ++i) {
    const auto byte = static_cast<unsigned char>(head[i]);
    const bool is_character = absl::ascii_isprint(byte) || absl::ascii_isspace(byte);
    if (i % width == low_byte ? !is_character : byte != 0) return false;
  }
  return true;
}

// A cipher's output has about as many different bytes as chance gives. A XOR with one byte has not,
// but can be undone.
bool MayBeEncrypted(std::string_view head) {
  const double by_chance = 256 * -std::expm1(static_cast<double>(head.size()) / -256);
  if (static_cast<double>(std::set(head.begin(), head.end()).size()) >= 0.75 * by_chance)
    return true;

  for (const char first : {'\0', '\x0a', '{'}) {
    std::string plain(head);
    for (char& byte : plain) byte = static_cast<char>(byte ^ head[0] ^ first);
    if (ProgramFormatOf(plain) || plain.find_first_not_of('\0') == 16) return true;
  }
  return false;
}

// The end of a sentence about a file of no known kind.
std::string DescribeUnknownStart(std::string_view head) {
  if (MayBeEncrypted(head))
    return "it may be encrypted, decrypted with the wrong key, or another kind of file";
  return Cat("it is damaged or another kind of file, and starts with \"",
             Printable(head.substr(0, 16)), "\"");
}

}  // namespace

std::optional<std::string> DiagnoseFailedDownload(std::string_view head) {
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
  if (auto diagnosis = DescribeCheckpoint(head)) return diagnosis;

  if (IsText(head)) {
    head = TrimStart(head);
    if (auto diagnosis = DiagnoseFailedDownload(head)) return diagnosis;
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

  for (const std::size_t width : {2, 4}) {
    if (StartsLikeWideText(head, width))
      return Cat("this is text in UTF-", 8 * width, "; a JSON file must be saved as UTF-8");
  }
  return std::nullopt;
}

std::optional<std::string> DiagnoseCheckpointFiles(
    const std::vector<std::filesystem::path>& files) {
  const std::set<std::filesystem::path> all(files.begin(), files.end());
  for (const std::filesystem::path& file : files) {
    if (file.filename() == "data.pkl" && all.contains(file.parent_path() / "version"))
      return std::string(kUnpackedTorchDiagnosis);
    if (file.extension() != ".distcp") continue;

    const auto is_metadata = [&](const std::filesystem::path& other) {
      return StringOf(other).ends_with(".metadata") && other.parent_path() == file.parent_path();
    };
    if (std::ranges::any_of(files, is_metadata))
      return "this is a distributed checkpoint; give its folder to the command or to OpenAnyModel";

    // PyTorch names a rank's file __0_0.distcp, and Paddle 0_0.distcp.
    return StringOf(file.filename()).starts_with("__")
               ? "this is a torch.distributed.checkpoint without its .metadata, a hidden file that "
                 "is written last; the save or the copy is incomplete"
               : "this is a Paddle distributed checkpoint without its 0.metadata; the save or the "
                 "copy is incomplete";
  }
  return std::nullopt;
}

absl::Status DiagnoseNoProgram(std::string_view head) {
  const auto failure = [](ErrorKind kind, std::string_view text) {
    return WithErrorKind(kind, InvalidArgument(text));
  };
  if (head.empty()) return failure(ErrorKind::kTruncated, "the file is empty");
  if (auto diagnosis = DiagnoseFailedDownload(head)) return Malformed(*diagnosis);
  if (auto diagnosis = DiagnoseForeignFile(head))
    return failure(ErrorKind::kUnsupported, *diagnosis);
  const bool starts_like_tensor = head.size() > 16 && head.find_first_not_of('\0') == 16;
  if (starts_like_tensor)
    return Mismatched("this is a parameter file, not a program; the two may be swapped");
  if (head.starts_with('\x0a') && head.ends_with('\x08') && head.size() < 8)
    return failure(ErrorKind::kTruncated,
                   "the program was cut at its first zero byte, as a C string is");
  return Malformed("this is not a Paddle program; ", DescribeUnknownStart(head));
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

namespace {

using Problem = WalkFailure::Problem;

// A file whose first record is bad is often no parameter file at all.
std::optional<std::pair<ErrorKind, std::string>> DiagnoseFirstRecord(std::string_view head) {
  if (auto foreign = DiagnoseForeignFile(head)) {
    return {
        {DiagnoseFailedDownload(head) ? ErrorKind::kDamaged : ErrorKind::kUnsupported, *foreign}};
  }

  const bool has_no_zero = head.size() < kHeadBytes && head.find('\0') == std::string_view::npos;
  const std::string_view start = head.substr(0, 16);
  if (start.size() < 16) {
    if (!has_no_zero) return std::nullopt;
    return {{ErrorKind::kTruncated,
             Cat("the data ends after ", Counted(head.size(), "byte"),
                 "; it is incomplete, or was cut at its first zero byte, as a C string is")}};
  }

  // The first 16 bytes of any record are mostly zero, and those of a ciphertext are not.
  if (std::count(start.begin(), start.end(), '\0') > 3) return std::nullopt;
  return {
      {ErrorKind::kDamaged,
       Cat("this does not start as a parameter file does; ", DescribeUnknownStart(head),
           has_no_zero ? ", and perhaps also cut at its first zero byte, as a C string is" : "")}};
}

// What may have happened to a file that does hold records.
std::optional<std::string> DiagnoseDamage(ByteSource& source, const WalkFailure& failure) {
  const std::string_view tail = failure.tail;
  Cursor cursor(source);
  constexpr std::size_t kSampleBytes = 1 << 20;
  const std::string_view sample =
      source.size() ? cursor.Peek(kSampleBytes).value_or("") : failure.head;
  if (auto diagnosis = DiagnoseTextMode(sample)) return diagnosis;

  // Where another record is expected, a few bytes are what a cut has left of it.
  if (tail.empty() || failure.record.number < failure.expected_records) return std::nullopt;
  return Cat("the last ", Counted(tail.size(), "byte"), " may be padding that decryption left");
}

// `error` at `place`, and what the file's bytes suggest as its cause.
absl::Status WithLikelyCause(ByteSource& source, const WalkFailure& failure,
                             const std::string& place, const absl::Status& error) {
  if (!IsParseError(error)) return Annotate(place, error);
  if (const auto diagnosis =
          failure.record.number == 0 ? DiagnoseFirstRecord(failure.head) : std::nullopt) {
    return WithErrorKind(diagnosis->first,
                         WithMessage(error, Cat(source.name(), ": ", diagnosis->second)));
  }
  const std::string message = Cat(place, ": ", error.message());
  const std::string_view tail = failure.tail;
  if (const auto padding = DiagnosePadding(tail);
      padding && static_cast<std::uint8_t>(tail.front()) == tail.size())
    return WithErrorKind(ErrorKind::kDamaged, WithMessage(error, Cat(message, "; ", *padding)));
  const std::optional<std::string> cause = DiagnoseDamage(source, failure);
  return WithMessage(error, cause ? Cat(message, "; ", *cause) : message);
}

// "model.json expects 3", or "3 were asked for".
std::string DescribeExpectation(const WalkFailure& failure) {
  const std::uint64_t count = failure.expected_records;
  if (failure.program) return Cat(Printable(StringOf(*failure.program)), " expects ", count);
  return Cat(count, count == 1 ? " was" : " were", " asked for");
}

absl::Status DescribeMismatch(const WalkFailure& failure, const std::string& difference,
                              const std::string& other_cause = "") {
  const bool counts_differ =
      failure.is_count_exact && failure.found_records != failure.expected_records;
  return Mismatched(Describe(failure.record), ": the file has ", difference, " is expected",
                    failure.program ? Cat(" by ", Printable(StringOf(*failure.program))) : "",
                    counts_differ ? Cat(", and ", Counted(failure.found_records, "record"),
                                        " where ", DescribeExpectation(failure))
                                  : "",
                    "; the parameters may belong to another model", other_cause);
}

absl::Status DescribeWrongKind(const WalkFailure& failure) {
  const absl::Status mismatch = DescribeMismatch(failure, failure.record.kind == RecordKind::kVocab
                                                              ? "a vocabulary where a tensor"
                                                              : "a tensor where a vocabulary");
  return WithErrorKind(ErrorKind::kMismatched,
                       absl::Status(failure.error.code(), mismatch.message()));
}

absl::Status DescribeWrongDtype(const WalkFailure& failure) {
  const DataType found = failure.record.dtype;
  const DataType wanted = failure.spec.dtype.value_or(found);
  const std::string if_cast =
      Cat(", or have been cast; `loadcombine convert --dtype ", NameOf(wanted),
          "` casts them back, though lost precision stays lost");
  return DescribeMismatch(failure, Cat("dtype ", NameOf(found), " where ", NameOf(wanted)),
                          IsFloating(found) && IsFloating(wanted) ? if_cast : "");
}

absl::Status DescribeTrailingData(const WalkFailure& failure) {
  const std::uint64_t offset = failure.record.header_offset;
  if (failure.found_records > failure.expected_records) {
    return WithErrorKind(
        ErrorKind::kMismatched,
        Unavailable("the file has ", failure.is_count_exact ? "" : "at least ",
                    Counted(failure.found_records, "record"), " but ", DescribeExpectation(failure),
                    ", leaving data from offset ", offset,
                    " unread; the parameters may belong to another model"));
  }
  return WithErrorKind(
      ErrorKind::kDamaged,
      Unavailable(Counted(failure.trailing_bytes, "byte"), " left over at offset ", offset,
                  ", after the ", Counted(failure.expected_records, "expected record"),
                  "; the file is damaged"));
}

}  // namespace

absl::Status Diagnose(const WalkFailure& failure) {
  const Record& record = failure.record;
  ByteSource& source = *record.source;
  switch (failure.problem) {
    case Problem::kEmpty:
      return Truncated(source.name(), ": the file is empty; ", kWhyEmpty);
    case Problem::kFewerThanIndexed:
      return Truncated(source.name(), ": the data ends at offset ", record.header_offset,
                       ", after ", record.number, " of the ", failure.expected_records,
                       " records that its index counts; the file is incomplete");
    case Problem::kFewerThanExpected:
      return Truncated(
          Describe(record), ": the data ends after ", Counted(record.number, "record"), " but ",
          DescribeExpectation(failure), "; ",
          record.number == 0 ? kWhyEmpty : "the file is incomplete or belongs to another model");
    case Problem::kTrailingData:
      return WithLikelyCause(source, failure, source.name(), DescribeTrailingData(failure));
    case Problem::kFragment:
      return WithLikelyCause(
          source, failure, source.name(),
          Truncated(Counted(failure.tail.size(), "byte"), " left over at offset ",
                    record.header_offset,
                    ", too few for a record; the file is incomplete or damaged"));
    case Problem::kUnknownKind:
      return WithLikelyCause(
          source, failure, Describe(record),
          Annotate(
              "this is not a tensor, which starts with four zero bytes, nor a whole vocabulary",
              failure.error));
    case Problem::kBadHeader:
    case Problem::kCutPayload:
      return WithLikelyCause(source, failure, Describe(record), failure.error);
    case Problem::kWrongKind:
      return DescribeWrongKind(failure);
    case Problem::kWrongShape:
      return DescribeMismatch(failure,
                              Cat("shape ", ToString(record.shape), " where ",
                                  failure.spec.shape ? ToString(*failure.spec.shape) : ""));
    case Problem::kWrongDtype:
      return DescribeWrongDtype(failure);
    case Problem::kWrongName:
      return DescribeMismatch(failure,
                              Cat("this name where ", Printable(failure.spec.name.value_or(""))));
  }
  return failure.error;
}

}  // namespace loadcombine

#include "convert/formats/format.h"

#include <simdjson.h>

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "convert/formats/omissions.h"
#include "core/interruption.h"
#include "core/platform/paths.h"
#include "core/saturating.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/while_unchanged.h"

namespace loadcombine {
namespace {

bool HasAnySuffix(const std::filesystem::path& path, std::span<const std::string_view> suffixes) {
  return std::ranges::any_of(suffixes, [&](std::string_view suffix) {
    return !suffix.empty() && StringOf(path).ends_with(suffix);
  });
}

// Paddle's convention applies where the file shows that Paddle wrote it. A guess is warned about.
void InterpretUInt16(Checkpoint& checkpoint, const OpenOptions& options) {
  using enum Checkpoint::UInt16;
  if (checkpoint.uint16 == kIntegers) return;
  const bool is_bfloat16 = checkpoint.uint16 != kLikelyIntegers || options.uint16_as_bfloat16;
  std::vector<std::string> names;
  for (Record& record : checkpoint.records) {
    if (record.dtype != DataType::kUInt16) continue;
    if (is_bfloat16) record.dtype = DataType::kBFloat16;
    names.push_back(KeyOf(record));
  }
  if (names.empty() || checkpoint.uint16 == kBFloat16) return;

  checkpoint.warnings.push_back(Cat(
      "Paddle stores bfloat16 as uint16, and nothing in the file shows whether Paddle wrote it; ",
      ListOfNames(names), names.size() == 1 ? " is" : " are", " read as ",
      is_bfloat16 ? "bfloat16, as Paddle would"
                  : "uint16, but would be bfloat16 for framework=\"paddle\" or in a conversion "
                    "to .pdparams"));
}

// A failure to examine a file may only show that it is being written.
absl::Status FailedToExamine(const ByteSource& file, const absl::Status& failure) {
  LC_RETURN_IF_ERROR(Annotate(file.name(), file.CheckUnchanged()));
  return Annotate(file.name(), failure);
}

absl::StatusOr<Checkpoint> ReadAndCheck(const Format& format, const InputFile& file,
                                        const OpenOptions& options) {
  absl::StatusOr<Checkpoint> read = format.read(file, options);
  LC_RETURN_IF_ERROR(DefaultToDamaged(read.status()));
  LC_RETURN_IF_ERROR(CheckEntry(format, options));

  if (read->format.empty()) read->format = format.name;
  if (file.zip) {
    LC_ASSIGN_OR_RETURN(const ArchiveReader* listed, file.zip->ReaderAtEnd());
    std::ranges::move(OmittedFromArchive(*listed), std::back_inserter(read->omitted));
  }
  for (Omission& omission : read->omitted) {
    if (omission.file.empty()) omission.file = file.source->name();
  }
  read->has_unread_content |= format.holds_objects || !read->omitted.empty();
  if (!read->files.empty()) return read;  // Each shard was checked as it was read.

  read->files = {{file.source}};
  std::ranges::move(read->side_files, std::back_inserter(read->files));
  std::uint64_t stored_bytes = 0;
  for (const ModelPart& part : read->files) stored_bytes += part.source->size().value_or(0);
  LC_RETURN_IF_ERROR(CheckRecords(read->records, stored_bytes, options.limits));
  LC_RETURN_IF_ERROR(CheckRecords(read->arrays, stored_bytes, options.limits));
  InterpretUInt16(*read, options);
  for (std::string& warning : read->warnings) warning = Cat(file.source->name(), ": ", warning);
  return read;
}

}  // namespace

absl::StatusOr<InputFile> InputFile::From(std::shared_ptr<ByteSource> source, const Limits& limits,
                                          std::optional<Directory> directory) {
  InputFile file{.source = std::move(source), .directory = std::move(directory)};
  LC_ASSIGN_OR_RETURN(file.head, HeadOf(*file.source));
  if (PackingOf(file.head) == Packing::kZip) {
    LC_ASSIGN_OR_RETURN(file.source, Seekable(file.source, limits));
    absl::StatusOr<ZipLayout> layout = ReadZipLayout(*file.source);
    if (!layout.ok()) return FailedToExamine(*file.source, layout.status());
    file.zip = std::make_shared<ZipListing>(file.source, *std::move(layout), limits);
  }
  return file;
}

absl::StatusOr<const Format*> RecognizeFormat(const InputFile& file) {
  for (const Format& format : AllFormats()) {
    const absl::StatusOr<bool> is_it = format.recognize(file);
    if (!is_it.ok()) return FailedToExamine(*file.source, is_it.status());
    if (*is_it) return &format;
  }
  return &CombinedFormat();
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const Format& format, InputFile file,
                                          const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(file.source, Seekable(file.source, options.limits));
  return WhileUnchanged({ModelPart{file.source}}, [&]() -> absl::StatusOr<Checkpoint> {
    absl::StatusOr<Checkpoint> read = ReadAndCheck(format, file, options);
    LC_RETURN_IF_ERROR(Annotate(file.source->name(), read.status()));
    return read;
  });
}

const Format& FormatNamed(std::string_view name) {
  return *std::ranges::find(AllFormats(), name, &Format::name);
}

const Format& OutputFormatOf(const std::filesystem::path& path) {
  for (const Format& format : AllFormats()) {
    if (format.write != nullptr && HasAnySuffix(path.extension(), format.suffixes)) return format;
  }
  return CombinedFormat();
}

bool HasCheckpointName(const std::filesystem::path& path) {
  return std::ranges::any_of(AllFormats(), [&](const Format& format) {
    return format.is_found_in_folders && HasAnySuffix(path, format.suffixes);
  });
}

const Format* ExportFormatOf(const std::filesystem::path& path) {
  for (const Format& format : AllFormats()) {
    if (format.is_export && HasAnySuffix(path, format.suffixes)) return &format;
  }
  return nullptr;
}

absl::StatusOr<std::vector<std::string>> SideFilesOf(const std::filesystem::path& path,
                                                     const Limits& limits) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::vector<std::string>> {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, OpenFile(path));
    LC_ASSIGN_OR_RETURN(const InputFile file, InputFile::From(source, limits));
    LC_ASSIGN_OR_RETURN(const Format* format, RecognizeFormat(file));
    if (format->list_side_files == nullptr) return std::vector<std::string>();
    return format->list_side_files(file, limits);
  });
}

bool HasKnownSuffix(const std::filesystem::path& path) {
  const ForeignSuffix* foreign = ForeignSuffixOf(path);
  if (foreign != nullptr) return foreign->as_output == ForeignSuffix::AsOutput::kRefused;
  return std::ranges::any_of(
      AllFormats(), [&](const Format& format) { return HasAnySuffix(path, format.suffixes); });
}

absl::Status CheckRecords(std::vector<Record>& records, std::uint64_t stored_bytes,
                          const Limits& limits) {
  std::unordered_set<std::string_view> names;
  std::uint64_t bytes = 0;
  for (Record& record : records) {
    record.number = &record - records.data();
    LC_RETURN_IF_ERROR(CheckInterruptionAt(record.number));
    if (record.name && !names.insert(*record.name).second) {
      return Malformed("two tensors are named \"", Printable(*record.name), "\"");
    }
    bytes = SaturatingAdd(bytes, record.bytes);
  }
  return CheckExpansion(limits, stored_bytes, bytes, "the tensors are far larger than the file");
}

absl::Status CheckEndsAt(ByteSource& file, std::uint64_t offset) {
  if (file.size() == offset) return absl::OkStatus();
  Cursor cursor(file);
  LC_RETURN_IF_ERROR(cursor.Skip(offset, "the last tensor"));
  LC_ASSIGN_OR_RETURN(const std::string_view rest, cursor.Peek(kHeadBytes));

  const bool starts_another = StartsLikePickle(rest) || StartsLikeSafetensors(rest) ||
                              PackingOf(rest) || StartsLikeGguf(rest) ||
                              rest.starts_with("\x93NUMPY");
  const std::string advice =
      starts_another ? Cat("they start another file, which `tail -c +", offset + 1, "` takes out")
                     : Cat("no tensor is missing, so if they were only appended, `truncate -s ",
                           offset, "` repairs the file");
  return WithErrorKind(ErrorKind::kDamaged,
                       Unavailable(Counted(file.size().value_or(0) - offset, "byte"),
                                   " left over at offset ", offset, "; ", advice));
}

absl::Status CheckIsBareTensor(const Record& record, std::string_view format) {
  const std::string key = KeyOf(record);
  if (!simdjson::validate_utf8(key))
    return InvalidArgument(Printable(key), ": ", format,
                           " needs names in UTF-8; rename it with a rule");
  if (record.kind == RecordKind::kDense && record.lod.empty()) return absl::OkStatus();
  return InvalidArgument(Printable(key), ": ", format, " cannot hold a ",
                         record.kind == RecordKind::kDense ? "LoD" : NameOf(record.kind),
                         "; write a combined file, or drop it with a rule");
}

absl::Status CheckEntry(const Format& format, const OpenOptions& options) {
  if (format.has_entries || options.entry.value_or(".") == ".") return absl::OkStatus();
  return Mismatched(
      "only a PyTorch, .pdparams or distributed checkpoint has entries to choose from");
}

}  // namespace loadcombine

#include "loadcombine/serialize/program.h"

#include <algorithm>

#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/program/program_formats.h"

namespace loadcombine {
namespace {

absl::StatusOr<std::vector<RecordSpec>> ParseEitherFormat(std::string_view bytes, std::size_t spare,
                                                          const Limits& limits) {
  const std::string_view head = bytes.substr(0, kHeadBytes);
  if (IsJsonObject(head)) return ParseJsonProgram(bytes, spare, limits);
  if (ProgramFormatOf(head) == ProgramFormat::kProtobuf) return ParseProtobufProgram(bytes, limits);
  return DiagnoseNoProgram(head);
}

// Padding is blamed only if the program parses without it.
absl::Status WithCause(const absl::Status& failure, std::string_view bytes, const Limits& limits) {
  const std::optional<std::string> padding = DiagnosePadding(bytes);
  if (!padding || !absl::IsInvalidArgument(failure)) return failure;
  bytes.remove_suffix(static_cast<std::uint8_t>(bytes.back()));
  return ParseEitherFormat(bytes, 0, limits).ok() ? InvalidArgument(*padding) : failure;
}

absl::StatusOr<std::vector<RecordSpec>> ParseAndSort(std::string_view bytes, std::size_t spare,
                                                     const Limits& limits) {
  LC_RETURN_IF_ERROR(limits.Check(Limit::kProgram, bytes.size()));
  absl::StatusOr<std::vector<RecordSpec>> parsed = ParseEitherFormat(bytes, spare, limits);
  if (!parsed.ok()) return DefaultToDamaged(WithCause(parsed.status(), bytes, limits));
  std::vector<RecordSpec> specs = *std::move(parsed);

  // std::string compares as unsigned bytes, which is Paddle's order. A variable may be declared in
  // several blocks, and is saved once.
  std::stable_sort(specs.begin(), specs.end(),
                   [](const RecordSpec& a, const RecordSpec& b) { return a.name < b.name; });
  specs.erase(
      std::unique(specs.begin(), specs.end(),
                  [](const RecordSpec& a, const RecordSpec& b) { return a.name == b.name; }),
      specs.end());
  return specs;
}

}  // namespace

absl::StatusOr<std::vector<RecordSpec>> ParseProgram(std::string_view bytes, const Limits& limits) {
  return WithoutExceptions([&] { return ParseAndSort(bytes, 0, limits); });
}

bool HoldsUnrelatedJson(ByteSource& source, const Limits& limits) {
  return IsUnrelatedJson(ReadAll(source, limits, Limit::kProgram).value_or(""));
}

absl::StatusOr<std::vector<RecordSpec>> ReadProgram(const std::filesystem::path& path,
                                                    const FileTree& files, const Limits& limits) {
  using Specs = absl::StatusOr<std::vector<RecordSpec>>;
  return WithoutExceptions([&]() -> Specs {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, files.Open(path));
    return WhileUnchanged({ModelPart{source}}, [&]() -> Specs {
      const absl::StatusOr<std::string> bytes = ReadAll(*source, limits, Limit::kProgram);
      Specs specs = bytes.ok() ? ParseAndSort(*bytes, bytes->capacity() - bytes->size(), limits)
                               : bytes.status();
      LC_RETURN_IF_ERROR(Annotate(source->name(), specs.status()));
      return specs;
    });
  });
}

}  // namespace loadcombine

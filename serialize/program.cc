#include "loadcombine/serialize/program.h"

#include <absl/functional/function_ref.h>

#include <algorithm>

#include "serialize/cursor.h"
#include "serialize/file_type.h"
#include "serialize/program_formats.h"

namespace loadcombine {
namespace {

absl::StatusOr<std::vector<RecordSpec>> ParseEitherFormat(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, kHeadBytes);
  if (IsJsonObject(head)) return ParseJsonProgram(bytes);
  if (ProgramFormatOf(head) == ProgramFormat::kProtobuf) return ParseProtobufProgram(bytes);
  if (bytes.empty()) return InvalidArgument("the program is empty");
  return InvalidArgument(DiagnoseForeignFile(head).value_or("this is not a Paddle program"));
}

// Hands all the bytes of `source` to `use`.
template <typename Result>
absl::StatusOr<Result> ReadWhole(ByteSource& source,
                                 absl::FunctionRef<absl::StatusOr<Result>(std::string_view)> use) {
  if (source.size() > kMaxProgramBytes) {
    return InvalidArgument("the program is above the limit of ", kMaxProgramBytes, " bytes");
  }
  Cursor cursor(source);
  for (std::size_t wanted = source.size().value_or(1 << 20) + 1;; wanted *= 2) {
    LC_ASSIGN_OR_RETURN(const std::string_view bytes, cursor.Peek(wanted));
    if (bytes.size() < wanted || wanted > kMaxProgramBytes) return use(bytes);
  }
}

}  // namespace

absl::StatusOr<std::vector<RecordSpec>> ParseProgram(std::string_view bytes) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::vector<RecordSpec>> {
    LC_ASSIGN_OR_RETURN(std::vector<RecordSpec> specs, ParseEitherFormat(bytes));
    // std::string compares as unsigned bytes, which is Paddle's order. A variable may be declared
    // in several blocks, and is saved once.
    std::stable_sort(specs.begin(), specs.end(),
                     [](const RecordSpec& a, const RecordSpec& b) { return a.name < b.name; });
    specs.erase(
        std::unique(specs.begin(), specs.end(),
                    [](const RecordSpec& a, const RecordSpec& b) { return a.name == b.name; }),
        specs.end());
    return specs;
  });
}

bool HoldsUnrelatedJson(ByteSource& source) {
  return ReadWhole<bool>(source, IsUnrelatedJson).value_or(false);
}

absl::StatusOr<std::vector<RecordSpec>> ReadProgram(const std::filesystem::path& path,
                                                    const FileTree& files) {
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, files.Open(path));
  auto specs =
      WithoutExceptions([&] { return ReadWhole<std::vector<RecordSpec>>(*source, ParseProgram); });
  LC_RETURN_IF_ERROR(Within(source->name(), specs.status()));
  return specs;
}

}  // namespace loadcombine

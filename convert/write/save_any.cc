// Saves values under Convert's guards. For safetensors and .pdparams they become a model, which is
// converted like any other. A combined file is written as by Save, which also has Paddle's cast.
#include <algorithm>
#include <set>
#include <utility>

#include "convert/formats/format.h"
#include "convert/write/guards.h"
#include "convert/write/program_fit.h"
#include "core/platform/publisher.h"
#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"
#include "serialize/save/payload_copier.h"
#include "serialize/save/write_values.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<RecordList> IndexOfValues(std::span<const ValueRef> values,
                                         const SaveOptions& options) {
  if (!options.index || options.fp16 == Fp16::kLikePaddle || !options.overwrite) {
    return InvalidArgument(
        "only a combined file can be plain, have its integers cast, or refuse to overwrite");
  }
  LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRecords, values.size()));
  RecordList index;
  LC_ASSIGN_OR_RETURN(index.records, RecordsOfValues(values, options));

  std::set<std::string> keys;
  for (Record& record : index.records) {
    const std::string key = KeyOf(record);
    if (!keys.insert(key).second) return InvalidArgument("two values are named ", Printable(key));
    if (record.kind != RecordKind::kDense)
      return InvalidArgument(Printable(key),
                             ": only a combined file can hold a value that is not a tensor");
    LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRank, record.shape.size()));
    record.name = key;
  }
  return index;
}

absl::Status ConvertValues(std::span<const ValueRef> values, const fs::path& path,
                           const SaveOptions& options) {
  absl::StatusOr<RecordList> index = IndexOfValues(values, options);
  LC_RETURN_IF_ERROR(Annotate(Printable(path.native()), index.status()));
  const Model model = WithRecords(*std::move(index), {.limits = options.limits});
  ConvertOptions converting{.metadata = options.index.value_or(Index()).metadata,
                            .progress = options.progress,
                            .warn = options.warn};
  if (options.fp16 == Fp16::kFloating) converting.dtype = DataType::kFloat16;
  return Convert(model, path, converting).status();
}

// What the file would say of each value, under the name that the caller has for it.
absl::StatusOr<std::vector<Record>> HeadersOfValues(std::span<const ValueRef> values,
                                                    SaveOptions options) {
  if (!options.index) options.index = Index{options.plain_names};
  LC_ASSIGN_OR_RETURN(std::vector<Record> headers, RecordsOfValues(values, options));
  for (Record& header : headers) {
    if (header.kind == RecordKind::kVocab) continue;
    LC_ASSIGN_OR_RETURN(const Conversion conversion, Conversion::For(header.dtype, options.fp16));
    header = HeaderAfterCast(std::move(header), conversion.to());
  }
  return headers;
}

// Puts the values, and their names in `options`, in the order of `program` if they fit it.
absl::Status FitValues(const fs::path& program, const fs::path& path, std::vector<ValueRef>& values,
                       SaveOptions& options, std::vector<std::string>& warnings) {
  absl::StatusOr<std::vector<Record>> headers = HeadersOfValues(values, options);
  LC_RETURN_IF_ERROR(Annotate(Printable(path.native()), headers.status()));
  const bool has_names =
      std::ranges::any_of(*headers, [](const Record& header) { return header.name.has_value(); });
  LC_ASSIGN_OR_RETURN(
      const std::vector<Record> arranged,
      ArrangedIfTheyFit(*std::move(headers), program, path, options.limits, warnings));
  if (!has_names) return absl::OkStatus();

  const std::vector<ValueRef> given = std::exchange(values, {});
  auto& names = options.index ? options.index->names : options.plain_names;
  names.clear();
  for (const Record& header : arranged) {
    values.push_back(given[header.number]);
    names.push_back(header.name);
  }
  return absl::OkStatus();
}

absl::Status SaveCombined(std::vector<ValueRef> values, const fs::path& path, SaveOptions options) {
  if (!options.overwrite)
    LC_RETURN_IF_ERROR(Annotate(Printable(path.native()), RequireAbsent(path)));
  LC_ASSIGN_OR_RETURN(std::vector<std::string> warnings, GuardOutput(path));
  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> programs, ProgramsThatRead(path, options.limits));
  if (!programs.empty())
    LC_RETURN_IF_ERROR(FitValues(programs[0], path, values, options, warnings));
  if (const auto warning = LostOrderWarning(options.plain_names); warning && !options.index)
    warnings.push_back(Cat(*warning, "; sort the values by name"));

  if (options.warn) {
    for (const std::string& warning : warnings) LC_RETURN_IF_ERROR(options.warn(warning));
  }
  return WriteValues(values, path, options);
}

}  // namespace

absl::Status SaveAnyFormat(std::span<const ValueRef> values, const fs::path& path,
                           const SaveOptions& options) {
  return WithoutExceptions([&] {
    if (&OutputFormatOf(path) != &CombinedFormat()) return ConvertValues(values, path, options);
    return SaveCombined({values.begin(), values.end()}, path, options);
  });
}

}  // namespace loadcombine

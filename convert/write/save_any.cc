// Saves values under Convert's guards. For safetensors and .pdparams they become a model, which is
// converted like any other. A combined file is written as by Save, which also has Paddle's cast.
#include <algorithm>
#include <set>
#include <utility>

#include "convert/formats/format.h"
#include "convert/write/guards.h"
#include "convert/write/program_fit.h"
#include "convert/write/save_records.h"
#include "core/platform/paths.h"
#include "core/platform/publisher.h"
#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/raw_types.h"
#include "serialize/model/index.h"
#include "serialize/save/value_records.h"
#include "serialize/save/write_casts.h"
#include "serialize/save/write_values.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<RecordList> IndexOfValues(std::vector<Record> records, const SaveOptions& options) {
  if (!options.index || options.fp16 == Fp16::kLikePaddle || !options.overwrite) {
    return InvalidArgument(
        "only a combined file can be plain, have its integers cast, or refuse to overwrite");
  }
  LC_RETURN_IF_ERROR(RulesForWriting(options.fp16, options.dtype, options.keep_dtype).status());
  LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRecords, records.size()));
  RecordList index{{}, std::move(records)};

  std::set<std::string> keys;
  for (Record& record : index.records) {
    const std::string key = KeyOf(record);
    if (!keys.insert(key).second) return InvalidArgument("two values are named ", Printable(key));
    if (record.kind != RecordKind::kDense)
      return InvalidArgument(Printable(key),
                             ": only a combined file can hold a value that is not a tensor");
    LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRank, record.shape.size()));
    LC_RETURN_IF_ERROR(Annotate(Printable(key), CheckRawElements(record)));
    record.name = key;
  }
  return index;
}

absl::Status ConvertValues(std::vector<Record> records, const fs::path& path,
                           const SaveOptions& options) {
  absl::StatusOr<RecordList> index = IndexOfValues(std::move(records), options);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(path)), index.status()));
  const Model model = WithRecords(*std::move(index), {.limits = options.limits});
  ConvertOptions converting{.dtype = options.dtype,
                            .keep_dtype = options.keep_dtype,
                            .metadata = options.index.value_or(Index()).metadata,
                            .progress = options.progress,
                            .warn = options.warn};
  if (options.fp16 == Fp16::kFloating) converting.dtype = DataType::kFloat16;
  return Convert(model, path, converting).status();
}

// Puts the records in the order of `program`, and under its names, if they fit it.
absl::Status FitValues(const fs::path& program, const fs::path& path, const Limits& limits,
                       std::vector<PlannedRecord>& plan, std::vector<std::string>& warnings) {
  std::vector<Record> headers;
  headers.reserve(plan.size());
  for (const auto& [record, conversion] : plan)
    headers.push_back(HeaderAfterCast(record, conversion.to()));
  const bool has_names =
      std::ranges::any_of(headers, [](const Record& header) { return header.name.has_value(); });
  LC_ASSIGN_OR_RETURN(const std::vector<Record> arranged,
                      ArrangedIfTheyFit(std::move(headers), program, path, limits, warnings));
  if (!has_names) return absl::OkStatus();

  const std::vector<PlannedRecord> given = std::exchange(plan, {});
  for (const Record& header : arranged) {
    Record& record = plan.emplace_back(given[header.number]).record;
    record.number = plan.size() - 1;
    record.name = header.name;
  }
  return absl::OkStatus();
}

void WarnIfUnsorted(std::span<const PlannedRecord> plan, std::vector<std::string>& warnings) {
  std::vector<std::optional<std::string>> names;
  names.reserve(plan.size());
  for (const PlannedRecord& each : plan) names.push_back(each.record.name);
  if (const auto warning = LostOrderWarning(names))
    warnings.push_back(Cat(*warning, "; sort the values by name"));
}

absl::Status SaveCombined(std::vector<Record> records, const fs::path& path,
                          const SaveOptions& options) {
  const std::string name = Printable(StringOf(path));
  if (!options.overwrite) LC_RETURN_IF_ERROR(Annotate(name, RequireAbsent(path)));
  LC_ASSIGN_OR_RETURN(std::vector<std::string> warnings, GuardOutput(path));
  absl::StatusOr<std::vector<PlannedRecord>> plan = PlanSave(std::move(records), options);
  if (!plan.ok()) return Annotate(name, plan.status());

  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> programs, ProgramsThatRead(path, options.limits));
  if (!programs.empty())
    LC_RETURN_IF_ERROR(FitValues(programs[0], path, options.limits, *plan, warnings));
  if (!options.index) WarnIfUnsorted(*plan, warnings);

  if (options.warn) {
    for (const std::string& warning : warnings) LC_RETURN_IF_ERROR(options.warn(warning));
  }
  return WritePlanned(*plan, path, options);
}

}  // namespace

absl::Status SaveRecords(std::vector<Record> records, const fs::path& path,
                         const SaveOptions& options) {
  const auto save = &OutputFormatOf(path) == &CombinedFormat() ? SaveCombined : ConvertValues;
  return save(std::move(records), path, options);
}

absl::Status SaveAnyFormat(std::span<const ValueRef> values, const fs::path& path,
                           const SaveOptions& options) {
  return WithoutExceptions([&] {
    absl::StatusOr<std::vector<Record>> records = RecordsOfValues(values, options);
    if (!records.ok()) return Annotate(Printable(StringOf(path)), records.status());
    return SaveRecords(*std::move(records), path, options);
  });
}

}  // namespace loadcombine

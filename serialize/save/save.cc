#include "loadcombine/serialize/save.h"

#include "core/cast/cast.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/atomic_file.h"
#include "serialize/save/hub_cache.h"
#include "serialize/save/payload_copier.h"
#include "serialize/save/record_writer.h"
#include "serialize/save/write_values.h"

namespace loadcombine {
namespace {

// Values that have passed all their own checks, so that a bad one costs no writing.
struct SavePlan {
  std::vector<Record> records;
  std::vector<Conversion> conversions;  // One for each record.
  std::uint64_t input_bytes = 0;
  std::uint64_t payload_bytes = 0;  // After the casts.
};

absl::StatusOr<SavePlan> PlanSave(std::span<const ValueRef> values, const SaveOptions& options) {
  SavePlan plan;
  LC_ASSIGN_OR_RETURN(plan.records, RecordsOfValues(values, options));
  plan.conversions.reserve(values.size());
  for (const Record& record : plan.records) {
    const bool is_vocab = record.kind == RecordKind::kVocab;
    const absl::StatusOr<Conversion> conversion =
        Conversion::For(record.dtype, is_vocab ? Fp16::kOff : options.fp16);
    if (!conversion.ok()) return Annotate(Cat("input ", record.number), conversion.status());
    plan.conversions.push_back(options.warn ? *conversion : conversion->WithoutCounting());
    plan.input_bytes += record.bytes;
    plan.payload_bytes += conversion->OutputBytes(record.bytes);
  }
  return plan;
}

absl::Status WritePlanned(const SavePlan& plan, const SaveOptions& options, ByteSink& sink,
                          WriteProgress& progress) {
  progress.set_total(plan.input_bytes);
  LC_RETURN_IF_ERROR(sink.Reserve(plan.payload_bytes));
  RecordWriter writer(sink, options.index ? std::optional(options.index->metadata) : std::nullopt,
                      options.limits);
  const auto append = [&](std::span<const std::byte> slice) { return writer.Append(slice); };

  PayloadCopier copier(progress);
  for (std::size_t i = 0; i < plan.records.size(); ++i) {
    const Record& record = plan.records[i];
    const Conversion& conversion = plan.conversions[i];
    LC_RETURN_IF_ERROR(writer.Begin(HeaderAfterCast(record, conversion.to())));
    LC_ASSIGN_OR_RETURN(const std::uint64_t overflows, copier.Copy(record, conversion, append));
    if (overflows > 0)
      LC_RETURN_IF_ERROR(options.warn(OverflowWarning(record, overflows, conversion.to())));
  }
  return writer.Finish();
}

// Runs `write`, and names the path in its error.
absl::Status NamingPath(const std::filesystem::path& path,
                        absl::FunctionRef<absl::Status()> write) {
  const absl::Status status = WithoutExceptions(write);
  return WithoutExceptions(
      [&] { return status.ok() ? status : Annotate(Printable(path.native()), status); });
}

}  // namespace

std::vector<ValueRef> RefsTo(std::span<const Value> values) {
  std::vector<ValueRef> refs;
  for (const Value& value : values) {
    refs.push_back(std::visit([](const auto& held) { return ValueRef(&held); }, value));
  }
  return refs;
}

absl::Status WriteValues(std::span<const ValueRef> values, const std::filesystem::path& path,
                         const SaveOptions& options) {
  return NamingPath(path, [&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(const SavePlan plan, PlanSave(values, options));
    WriteProgress progress(options.progress);
    AtomicFile file(options.overwrite, options.sync, progress);
    LC_RETURN_IF_ERROR(file.Open(path));
    LC_RETURN_IF_ERROR(WritePlanned(plan, options, file, progress));
    return file.Commit();
  });
}

absl::Status Save(std::span<const ValueRef> values, const std::filesystem::path& path,
                  const SaveOptions& options) {
  LC_RETURN_IF_ERROR(NamingPath(path, [&] { return CheckOutsideHubCache(path, options.warn); }));
  return WriteValues(values, path, options);
}

absl::StatusOr<std::string> SaveToMemory(std::span<const ValueRef> values,
                                         const SaveOptions& options) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::string> {
    LC_ASSIGN_OR_RETURN(const SavePlan plan, PlanSave(values, options));
    // Room for typical headers and checksums, so that the string is not copied as it grows.
    StringSink sink;
    sink.file.reserve(256 * values.size() + plan.payload_bytes + plan.payload_bytes / 1024);
    WriteProgress progress(options.progress);
    LC_RETURN_IF_ERROR(WritePlanned(plan, options, sink, progress));
    LC_RETURN_IF_ERROR(progress.Finish());
    return std::move(sink.file);
  });
}

}  // namespace loadcombine

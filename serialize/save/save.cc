#include "loadcombine/serialize/save.h"

#include "core/cast/cast.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/atomic_file.h"
#include "serialize/save/payload_copier.h"
#include "serialize/save/record_writer.h"

namespace loadcombine {
namespace {

// Values that have passed all their own checks, so that a bad one costs no writing.
struct SavePlan {
  std::vector<Record> records;
  std::vector<Conversion> conversions;  // One for each record.
  std::uint64_t payload_bytes = 0;      // After the casts.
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
    plan.conversions.push_back(conversion->WithoutCounting());
    plan.payload_bytes += conversion->OutputBytes(record.bytes);
  }
  return plan;
}

absl::Status WritePlanned(const SavePlan& plan, const SaveOptions& options, ByteSink& sink) {
  RecordWriter writer(sink, options.index ? std::optional(options.index->metadata) : std::nullopt,
                      options.limits);
  const auto append = [&](std::span<const std::byte> slice, std::size_t /*stored_bytes*/) {
    return writer.Append(slice);
  };
  PayloadCopier copier;
  for (std::size_t i = 0; i < plan.records.size(); ++i) {
    LC_RETURN_IF_ERROR(writer.Begin(HeaderAfterCast(plan.records[i], plan.conversions[i].to())));
    LC_RETURN_IF_ERROR(copier.Copy(plan.records[i], plan.conversions[i], append).status());
  }
  return writer.Finish();
}

}  // namespace

std::vector<ValueRef> RefsTo(std::span<const Value> values) {
  std::vector<ValueRef> refs;
  for (const Value& value : values) {
    refs.push_back(std::visit([](const auto& held) { return ValueRef(&held); }, value));
  }
  return refs;
}

absl::Status Save(std::span<const ValueRef> values, const std::filesystem::path& path,
                  const SaveOptions& options) {
  const absl::Status status = WithoutExceptions([&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(const SavePlan plan, PlanSave(values, options));
    AtomicFile file(options.overwrite, options.sync);
    LC_RETURN_IF_ERROR(file.Open(path));
    file.Reserve(plan.payload_bytes);
    LC_RETURN_IF_ERROR(WritePlanned(plan, options, file));
    return file.Commit();
  });
  return WithoutExceptions(
      [&] { return status.ok() ? status : Annotate(Printable(path.native()), status); });
}

absl::StatusOr<std::string> SaveToMemory(std::span<const ValueRef> values,
                                         const SaveOptions& options) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::string> {
    LC_ASSIGN_OR_RETURN(const SavePlan plan, PlanSave(values, options));
    // Room for typical headers and checksums, so that the string is not copied as it grows.
    StringSink sink;
    sink.file.reserve(256 * values.size() + plan.payload_bytes + plan.payload_bytes / 1024);
    LC_RETURN_IF_ERROR(WritePlanned(plan, options, sink));
    return std::move(sink.file);
  });
}

}  // namespace loadcombine

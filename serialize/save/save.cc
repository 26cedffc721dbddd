#include "loadcombine/serialize/save.h"

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/atomic_file.h"
#include "serialize/save/hub_cache.h"
#include "serialize/save/payload_copier.h"
#include "serialize/save/record_writer.h"
#include "serialize/save/value_records.h"
#include "serialize/save/write_casts.h"
#include "serialize/save/write_values.h"

namespace loadcombine {
namespace {

// Every value passes its own checks here, so that a bad one costs no writing.
absl::StatusOr<std::vector<PlannedRecord>> PlanValues(std::span<const ValueRef> values,
                                                      const SaveOptions& options) {
  LC_ASSIGN_OR_RETURN(std::vector<Record> records, RecordsOfValues(values, options));
  return PlanSave(std::move(records), options);
}

std::uint64_t BytesAfterCasts(std::span<const PlannedRecord> plan) {
  std::uint64_t bytes = 0;
  for (const auto& [record, conversion] : plan) bytes += conversion.OutputBytes(record.bytes);
  return bytes;
}

class PlanWriter final : private PayloadReceiver {
 public:
  PlanWriter(std::span<const PlannedRecord> plan, const SaveOptions& options, ByteSink& sink)
      : plan_(plan),
        options_(options),
        sink_(sink),
        writer_(sink, options.index ? std::optional(options.index->metadata) : std::nullopt,
                options.limits) {}

  absl::Status WriteAll(WriteProgress& progress) {
    std::vector<Payload> payloads;
    payloads.reserve(plan_.size());
    std::uint64_t input_bytes = 0;
    for (const auto& [record, conversion] : plan_) {
      payloads.push_back({&record, conversion});
      input_bytes += record.bytes;
    }

    progress.set_total(input_bytes);
    LC_RETURN_IF_ERROR(sink_.Reserve(BytesAfterCasts(plan_)));
    LC_RETURN_IF_ERROR(PayloadCopier(progress).Copy(payloads, *this));
    return writer_.Finish();
  }

 private:
  bool wants_sums() const override { return writer_.stores_sums(); }

  absl::Status Begin(std::size_t index) override {
    return writer_.Begin(HeaderAfterCast(plan_[index].record, plan_[index].conversion.to()));
  }

  absl::Status Append(std::span<const std::byte> bytes,
                      std::span<const std::uint64_t> sums) override {
    return writer_.AppendWithSums(bytes, sums);
  }

  absl::Status End(std::size_t index, std::uint64_t overflows) override {
    if (overflows == 0 || !options_.warn) return absl::OkStatus();
    const auto& [record, conversion] = plan_[index];
    return options_.warn(OverflowWarning(record, overflows, conversion.to()));
  }

  std::span<const PlannedRecord> plan_;
  const SaveOptions& options_;
  ByteSink& sink_;
  RecordWriter writer_;
};

absl::Status WritePlanToFile(std::span<const PlannedRecord> plan, const std::filesystem::path& path,
                             const SaveOptions& options) {
  WriteProgress progress(options.progress);
  AtomicFile file(options.overwrite, options.sync, progress);
  LC_RETURN_IF_ERROR(file.Open(path));
  LC_RETURN_IF_ERROR(PlanWriter(plan, options, file).WriteAll(progress));
  return file.Commit();
}

// Runs `write`, and names the path in its error.
absl::Status NamingPath(const std::filesystem::path& path,
                        absl::FunctionRef<absl::Status()> write) {
  const absl::Status status = WithoutExceptions(write);
  return WithoutExceptions(
      [&] { return status.ok() ? status : Annotate(Printable(StringOf(path)), status); });
}

}  // namespace

std::vector<ValueRef> RefsTo(std::span<const Value> values) {
  std::vector<ValueRef> refs;
  for (const Value& value : values) {
    refs.push_back(std::visit([](const auto& held) { return ValueRef(&held); }, value));
  }
  return refs;
}

absl::StatusOr<std::vector<PlannedRecord>> PlanSave(std::vector<Record> records,
                                                    const SaveOptions& options) {
  LC_ASSIGN_OR_RETURN(CastRules rules,
                      RulesForWriting(options.fp16, options.dtype, options.keep_dtype));
  LC_RETURN_IF_ERROR(CheckKeepDtype(options.keep_dtype, records));

  std::vector<PlannedRecord> plan;
  plan.reserve(records.size());
  for (Record& record : records) {
    const absl::StatusOr<Conversion> conversion = ConversionForWriting(rules, record);
    if (!conversion.ok()) return Annotate(Cat("input ", record.number), conversion.status());
    plan.push_back({std::move(record), *conversion});
  }
  return plan;
}

absl::Status WritePlanned(std::span<const PlannedRecord> plan, const std::filesystem::path& path,
                          const SaveOptions& options) {
  return NamingPath(path, [&] { return WritePlanToFile(plan, path, options); });
}

absl::Status WriteValues(std::span<const ValueRef> values, const std::filesystem::path& path,
                         const SaveOptions& options) {
  return NamingPath(path, [&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(const std::vector<PlannedRecord> plan, PlanValues(values, options));
    return WritePlanToFile(plan, path, options);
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
    LC_ASSIGN_OR_RETURN(const std::vector<PlannedRecord> plan, PlanValues(values, options));
    // Room for typical headers and checksums, so that the string is not copied as it grows.
    StringSink sink;
    const std::uint64_t payload_bytes = BytesAfterCasts(plan);
    sink.file.reserve(256 * values.size() + payload_bytes + payload_bytes / 1024);
    WriteProgress progress(options.progress);
    LC_RETURN_IF_ERROR(PlanWriter(plan, options, sink).WriteAll(progress));
    LC_RETURN_IF_ERROR(progress.Finish());
    return std::move(sink.file);
  });
}

}  // namespace loadcombine

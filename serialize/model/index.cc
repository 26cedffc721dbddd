#include "serialize/model/index.h"

#include <algorithm>

#include "core/interruption.h"
#include "serialize/format/block_sums.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/read_ahead.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/model/header_prediction.h"
#include "serialize/model/record_walker.h"

namespace loadcombine {

// Set for the formats whose readers list all records at once, and for edited models. Paddle's files
// have no table of contents, so without it the headers in the model's parts are parsed in turn.
struct ModelIndex : RecordList {};

namespace {

absl::StatusOr<std::size_t> CountRecords(RecordWalker walker) {
  for (std::size_t count = 0;; ++count) {
    Record record;
    LC_ASSIGN_OR_RETURN(const bool is_record, walker.Next(record));
    if (!is_record) return count;
    LC_RETURN_IF_ERROR(walker.SkipPayload(record));
  }
}

// Keeping a record costs far more than walking past it. So beyond this many, the rest are counted
// first, which finds too many or a bad one cheaply.
constexpr std::size_t kMaxRecordsUncounted = (1 << 17) - 1;

absl::Status WalkPart(const Model& model, const ModelPart& part, RecordVisitor at_payload,
                      std::vector<Record>& records) {
  HeaderPrediction prediction(part);
  for (RecordWalker walker(model, part);;) {
    if (records.size() == kMaxRecordsUncounted && !part.expected && part.source->size()) {
      LC_ASSIGN_OR_RETURN(const std::size_t count, CountRecords({model, part}));
      records.reserve(count + 1);
    }

    Record& record = records.emplace_back();
    LC_ASSIGN_OR_RETURN(const bool is_record, walker.Next(record));
    if (!is_record) break;
    prediction.Follow(record);

    // A stream's header can claim any size. Only its end tells damage from a lack of memory.
    const absl::Status status = at_payload(record);
    if (status.ok() || absl::IsResourceExhausted(status)) {
      LC_RETURN_IF_ERROR(walker.SkipPayload(record));
    }
    LC_RETURN_IF_ERROR(status);
  }
  records.pop_back();
  return absl::OkStatus();
}

}  // namespace

Model WithRecords(RecordList list, Model model) {
  list.is_as_stored = false;
  model.index = std::make_shared<ModelIndex>(ModelIndex{std::move(list)});
  return model;
}

absl::StatusOr<RecordList> ListRecords(Model& model) {
  for (ModelPart& part : model.parts) {
    if (part.source == nullptr) continue;  // WalkRecords reports it.
    LC_ASSIGN_OR_RETURN(part.source, Seekable(part.source, model.limits));
  }
  LC_ASSIGN_OR_RETURN(std::vector<Record> records,
                      WhileUnchanged(model.parts, [&] { return WalkRecords(model); }));
  return RecordList{InfoOf(model, records), std::move(records)};
}

absl::StatusOr<std::vector<Record>> WalkRecords(const Model& model, RecordVisitor at_payload) {
  if (model.index) {
    std::vector<Record> listed;
    listed.reserve(model.index->records.size());
    for (const Record& record : model.index->records) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(listed.size()));
      LC_RETURN_IF_ERROR(at_payload(listed.emplace_back(record)));
    }
    return listed;
  }

  std::vector<ModelPart> wrapped;
  if (std::ranges::any_of(model.parts, LacksReadAhead, &ModelPart::source)) {
    for (const auto& [source, expected] : model.parts)
      wrapped.push_back({WithReadAheadIfRemote(source), expected});
  }
  const std::vector<ModelPart>& parts = wrapped.empty() ? model.parts : wrapped;

  const std::unique_ptr<ReadAhead> first_headers = ReadFirstHeadersAhead(parts);
  std::vector<Record> records;
  for (const ModelPart& part : parts) {
    if (part.source == nullptr) return InvalidArgument("a part of the model has no source");
    if (part.expected && model.parts.size() == 1) records.reserve(part.expected->size() + 1);
    LC_RETURN_IF_ERROR(WalkPart(model, part, at_payload, records));
  }
  return records;
}

absl::StatusOr<std::vector<Record>> WalkRecords(const Model& model) {
  return WalkRecords(model, [](const Record&) { return absl::OkStatus(); });
}

absl::StatusOr<std::vector<Record>> BuildIndex(const Model& model) {
  return WithoutExceptions([&] {
    absl::StatusOr<std::vector<Record>> records = WalkRecords(model);
    if (records.ok()) RestoreSources(*records);
    return records;
  });
}

ModelInfo InfoOf(const Model& model, std::span<const Record> records) {
  if (model.index) return *model.index;
  ModelInfo info{.format = std::string(FormatOf(model, records)), .is_as_stored = true};
  if (!records.empty() && records[0].seal) info.metadata = *records[0].seal->metadata;
  return info;
}

std::string_view FormatOf(const Model& model, std::span<const Record> records) {
  if (model.index) return model.index->format;
  return !records.empty() && records[0].seal ? "indexed" : "plain";
}

Metadata MetadataOf(const Model& model, std::span<const Record> records) {
  return InfoOf(model, records).metadata;
}

std::vector<RecordSpec> DeclaredRecords(const Model& model) {
  std::vector<RecordSpec> specs;
  if (model.index) {
    for (const Record& record : model.index->records)
      specs.push_back({record.kind, record.name, record.dtype});
    return specs;
  }
  for (const ModelPart& part : model.parts) {
    if (part.expected) specs.insert(specs.end(), part.expected->begin(), part.expected->end());
  }
  return specs;
}

bool Fits(const Shape& found, const Shape& expected) {
  return std::ranges::equal(found, expected, [](std::int64_t dim, std::int64_t wanted) {
    return wanted < 0 || dim == wanted;
  });
}

bool Fits(DataType found, const RecordSpec& spec) {
  return found == spec.dtype.value_or(found) || (spec.or_any_floating && IsFloating(found));
}

absl::Status VerifyFormatChecksums(const Model& model) {
  const auto verify = InfoOf(model).verify_checksums;
  return verify ? verify() : absl::OkStatus();
}

absl::StatusOr<Model> VerifiablePartOf(const Model& model) {
  if (!model.index) return model;
  LC_RETURN_IF_ERROR(model.index->defect);
  const auto is_unsupported = [](const Record& record) { return record.unsupported != nullptr; };
  if (std::ranges::none_of(model.index->records, is_unsupported)) return model;

  RecordList list{InfoOf(model)};
  for (const Record& record : model.index->records) {
    if (!record.unsupported) list.records.push_back(record);
  }
  if (list.records.empty()) return CheckSupported(model.index->records.front());
  return WithRecords(std::move(list), model);
}

std::vector<std::string> UnverifiableNames(const Model& model) {
  std::vector<std::string> names;
  if (!model.index) return names;
  for (const Record& record : model.index->records) {
    if (!StoredSizeOf(record)) names.push_back(KeyOf(record));
  }
  return names;
}

std::optional<std::uint64_t> StoredSizeOf(const Record& record) {
  return record.unsupported ? std::nullopt : std::optional(record.bytes);
}

absl::StatusOr<bool> Parses(const Model& model) {
  const absl::Status status =
      CountRecords({model, model.parts.front(), /*diagnoses=*/false}).status();
  if (!IsParseError(status)) return status;
  return status.ok();
}

bool CanSeek(const Model& model) {
  return std::ranges::all_of(
      model.parts, [](const ModelPart& part) { return part.source && part.source->size(); });
}

}  // namespace loadcombine

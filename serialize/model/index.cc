#include "serialize/model/index.h"

#include <algorithm>

#include "serialize/format/block_sums.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/model/record_walker.h"

namespace loadcombine {

// Where a model's records come from.
struct ModelIndex {
  virtual ~ModelIndex() = default;
  virtual absl::StatusOr<std::vector<Record>> Walk(const Model& model,
                                                   RecordVisitor at_payload) const = 0;
  virtual std::string_view Format(std::span<const Record> records) const = 0;
  virtual ModelInfo Info(std::span<const Record> records) const = 0;
  virtual std::vector<RecordSpec> Declared(const Model& model) const = 0;
};

namespace {

absl::StatusOr<std::size_t> CountRecords(RecordWalker walker) {
  for (std::size_t count = 0;; ++count) {
    Record record;
    LC_ASSIGN_OR_RETURN(const bool is_record, walker.Next(record));
    if (!is_record) return count;
    LC_RETURN_IF_ERROR(walker.SkipPayload(record));
  }
}

// Paddle's files have no table of contents, so the headers in the model's parts are parsed in turn.
class ParsedIndex final : public ModelIndex {
 public:
  absl::StatusOr<std::vector<Record>> Walk(const Model& model,
                                           RecordVisitor at_payload) const override {
    std::vector<Record> records;
    for (const ModelPart& part : model.parts) {
      if (part.source == nullptr) return InvalidArgument("a part of the model has no source");
      if (part.expected && model.parts.size() == 1) records.reserve(part.expected->size() + 1);
      LC_RETURN_IF_ERROR(WalkPart(model, part, at_payload, records));
    }
    return records;
  }

  std::string_view Format(std::span<const Record> records) const override {
    return !records.empty() && records[0].seal ? "indexed" : "plain";
  }

  ModelInfo Info(std::span<const Record> records) const override {
    ModelInfo info{.format = std::string(Format(records)), .is_as_stored = true};
    if (!records.empty() && records[0].seal) info.metadata = *records[0].seal->metadata;
    return info;
  }

  std::vector<RecordSpec> Declared(const Model& model) const override {
    std::vector<RecordSpec> specs;
    for (const ModelPart& part : model.parts) {
      if (part.expected) specs.insert(specs.end(), part.expected->begin(), part.expected->end());
    }
    return specs;
  }

 private:
  // Keeping a record costs far more than walking past it. So beyond this many, the rest are counted
  // first, which finds too many or a bad one cheaply.
  static constexpr std::size_t kMaxRecordsUncounted = (1 << 17) - 1;

  static absl::Status WalkPart(const Model& model, const ModelPart& part, RecordVisitor at_payload,
                               std::vector<Record>& records) {
    for (RecordWalker walker(model, part);;) {
      if (records.size() == kMaxRecordsUncounted && !part.expected && part.source->size()) {
        LC_ASSIGN_OR_RETURN(const std::size_t count, CountRecords({model, part}));
        records.reserve(count + 1);
      }

      Record& record = records.emplace_back();
      LC_ASSIGN_OR_RETURN(const bool is_record, walker.Next(record));
      if (!is_record) break;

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
};

// For the other formats, whose readers list all records at once, and for edited models.
class ListedIndex final : public ModelIndex {
 public:
  explicit ListedIndex(RecordList list) : list_(std::move(list)) { list_.is_as_stored = false; }

  absl::StatusOr<std::vector<Record>> Walk(const Model&, RecordVisitor at_payload) const override {
    for (const Record& record : list_.records) LC_RETURN_IF_ERROR(at_payload(record));
    return list_.records;
  }

  std::string_view Format(std::span<const Record>) const override { return list_.format; }

  ModelInfo Info(std::span<const Record>) const override { return list_; }

  std::vector<RecordSpec> Declared(const Model&) const override {
    std::vector<RecordSpec> specs;
    for (const Record& record : list_.records)
      specs.push_back({record.kind, record.name, record.dtype});
    return specs;
  }

 private:
  RecordList list_;
};

const ModelIndex& IndexOf(const Model& model) {
  static const ParsedIndex& parsed = *new ParsedIndex;  // Usable from static destructors.
  return model.index ? *model.index : parsed;
}

}  // namespace

Model WithRecords(RecordList list, Model model) {
  model.index = std::make_shared<ListedIndex>(std::move(list));
  return model;
}

absl::StatusOr<RecordList> ListRecords(Model& model) {
  for (ModelPart& part : model.parts) {
    if (part.source == nullptr) continue;  // BuildIndex reports it.
    LC_ASSIGN_OR_RETURN(part.source, Seekable(part.source, model.limits));
  }
  LC_ASSIGN_OR_RETURN(std::vector<Record> records,
                      WhileUnchanged(model.parts, [&] { return BuildIndex(model); }));
  return RecordList{InfoOf(model, records), std::move(records)};
}

absl::StatusOr<std::vector<Record>> WalkRecords(const Model& model, RecordVisitor at_payload) {
  return IndexOf(model).Walk(model, at_payload);
}

absl::StatusOr<std::vector<Record>> BuildIndex(const Model& model) {
  return WithoutExceptions(
      [&] { return WalkRecords(model, [](const Record&) { return absl::OkStatus(); }); });
}

ModelInfo InfoOf(const Model& model, std::span<const Record> records) {
  return IndexOf(model).Info(records);
}

std::string_view FormatOf(const Model& model, std::span<const Record> records) {
  return IndexOf(model).Format(records);
}

Metadata MetadataOf(const Model& model, std::span<const Record> records) {
  return InfoOf(model, records).metadata;
}

std::vector<RecordSpec> DeclaredRecords(const Model& model) {
  return IndexOf(model).Declared(model);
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

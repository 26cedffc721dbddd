#include <simdjson.h>

#include <algorithm>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/safetensors/safetensors.h"
#include "convert/formats/writers.h"
#include "convert/json/json.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

class PayloadsOnly final : public FormatWriter {
 public:
  explicit PayloadsOnly(ByteSink& sink) : sink_(sink) {}

  absl::Status Begin(const Record& /*header*/) override { return absl::OkStatus(); }
  absl::Status Append(std::span<const std::byte> bytes) override { return sink_.Append(bytes); }
  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  ByteSink& sink_;
};

absl::StatusOr<Json> EntryFor(const Record& record, std::uint64_t offset) {
  LC_RETURN_IF_ERROR(CheckIsBareTensor(record, "safetensors"));
  const auto* type = std::find_if(kSafetensorsTypes.begin(), kSafetensorsTypes.end(),
                                  [&](const auto& each) { return each.second == record.dtype; });
  if (type == kSafetensorsTypes.end() || record.name == kSafetensorsMetadataKey) {
    return InvalidArgument(
        Printable(KeyOf(record)), ": safetensors has no ",
        type == kSafetensorsTypes.end() ? NameOf(record.dtype) : "tensor of this name");
  }
  return Json::Object({{"dtype", type->first},
                       {"shape", record.shape},
                       {"data_offsets", std::vector{offset, offset + record.bytes}}});
}

// transformers looks for "format", and "pt" there already says what PyTorch's layout would.
absl::StatusOr<Json> MetadataEntry(Metadata metadata) {
  if (HasTorchLayout(metadata) && metadata.emplace("format", "pt").first->second == "pt")
    metadata.erase(kLayoutKey);
  Json::Members members;
  for (const auto& [key, value] : metadata) {
    if (!simdjson::validate_utf8(key) || !simdjson::validate_utf8(value)) {
      return InvalidArgument("the metadata under \"", Printable(key),
                             "\" is not UTF-8, as safetensors needs");
    }
    members.emplace_back(key, std::string_view(value));
  }
  return Json::Object(members);
}

}  // namespace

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

absl::StatusOr<std::unique_ptr<FormatWriter>> SafetensorsWriter(ByteSink& sink,
                                                                std::span<const Record> records,
                                                                Metadata metadata) {
  Json::Members members;
  if (!metadata.empty()) {
    LC_ASSIGN_OR_RETURN(Json entry, MetadataEntry(std::move(metadata)));
    members.emplace_back(kSafetensorsMetadataKey, std::move(entry));
  }
  std::vector<std::string> keys(records.size());
  std::uint64_t offset = 0;
  for (std::size_t i = 0; i < records.size(); offset += records[i++].bytes) {
    LC_ASSIGN_OR_RETURN(Json entry, EntryFor(records[i], offset));
    members.emplace_back(keys[i] = KeyOf(records[i]), std::move(entry));
  }
  std::string header = Json::Object(members).text();
  std::uint64_t length = header.size();
  length += -(sizeof(length) + length) % kBufferAlignment;  // So that the data can be mapped.
  if (length > kLargestSafetensorsHeader) {
    return InvalidArgument("the header would have ", length, " bytes, and safetensors allows ",
                           kLargestSafetensorsHeader);
  }
  header.resize(length, ' ');
  LC_RETURN_IF_ERROR(sink.Append(std::as_bytes(std::span(&length, 1))));
  LC_RETURN_IF_ERROR(sink.Append(std::as_bytes(std::span(header))));
  return std::make_unique<PayloadsOnly>(sink);
}

}  // namespace loadcombine

#include "serialize/format/record_metadata.h"

#include <protozero/pbf_writer.hpp>

#include "core/status.h"
#include "serialize/format/block_sums.h"
#include "serialize/format/protobuf.h"

namespace loadcombine {
namespace {

// The latest version of the indexed format, and the one that is written.
constexpr std::uint64_t kIndexVersion = 1;

enum RecordMetadataField : std::uint32_t {
  kFormatVersion = 1,
  kRecordCount,
  kName,
  kBlockSums,
  kMetadata,
  kIsByteExact,
  kVocabBytes
};
enum MetadataField : std::uint32_t { kKey = 1, kValue };

void ReadMetadataEntry(std::string_view message, Metadata& metadata) {
  std::string key;
  std::string value;
  for (protozero::pbf_reader reader = ReaderOf(message); reader.next();) {
    if (reader.tag_and_type() == BytesField(kKey)) {
      key = TakeBytes(reader);
    } else if (reader.tag_and_type() == BytesField(kValue)) {
      value = TakeBytes(reader);
    } else {
      reader.skip();
    }
  }
  metadata[key] = std::move(value);
}

void ReadField(protozero::pbf_reader& reader, RecordMetadata& metadata) {
  switch (reader.tag_and_type()) {
    case protozero::tag_and_type(kRecordCount, protozero::pbf_wire_type::fixed64):
      metadata.record_count = reader.get_fixed64();
      break;
    case BytesField(kName):
      metadata.name = TakeBytes(reader);
      break;
    case BytesField(kBlockSums): {
      const auto sums = reader.get_packed_fixed64();
      metadata.block_sums.assign(sums.begin(), sums.end());
      break;
    }
    case BytesField(kMetadata):
      ReadMetadataEntry(TakeBytes(reader), metadata.file_metadata);
      break;
    case VarintField(kIsByteExact):
      metadata.vocab_mode = reader.get_uint64() != 0 ? VocabMode::kByteExact : VocabMode::kNfd;
      break;
    case VarintField(kVocabBytes):
      metadata.vocab_bytes = reader.get_uint64();
      break;
    default:
      reader.skip();
  }
}

}  // namespace

std::string EncodeRecordMetadata(const RecordMetadata& metadata) {
  std::string message;
  protozero::pbf_writer writer(message);
  writer.add_uint64(kFormatVersion, kIndexVersion);
  if (metadata.record_count) writer.add_fixed64(kRecordCount, *metadata.record_count);
  if (metadata.name) writer.add_bytes(kName, *metadata.name);
  writer.add_packed_fixed64(kBlockSums, metadata.block_sums.begin(), metadata.block_sums.end());
  for (const auto& [key, value] : metadata.file_metadata) {
    protozero::pbf_writer entry(writer, kMetadata);
    entry.add_bytes(kKey, key);
    entry.add_bytes(kValue, value);
  }
  if (metadata.vocab_mode)
    writer.add_bool(kIsByteExact, metadata.vocab_mode == VocabMode::kByteExact);
  if (metadata.vocab_bytes) writer.add_uint64(kVocabBytes, *metadata.vocab_bytes);
  return message;
}

absl::StatusOr<RecordMetadata> ParseRecordMetadata(std::string_view message) {
  try {
    protozero::pbf_reader reader = ReaderOf(message);
    if (!reader.next() || reader.tag_and_type() != VarintField(kFormatVersion)) {
      return InvalidArgument("the index does not start with its version");
    }
    if (const std::uint64_t version = reader.get_uint64(); version != kIndexVersion) {
      return Unsupported("the index has format version ", version,
                         ", and this loadcombine reads up to version ", kIndexVersion,
                         "; upgrade loadcombine");
    }
    RecordMetadata metadata;
    while (reader.next()) ReadField(reader, metadata);
    return metadata;
  } catch (const protozero::exception&) {
    return InvalidArgument("the index is not a valid protobuf message");
  }
}

absl::Status IndexChecker::CheckHeaderSum(const HeaderExtension& extension) const {
  if (HeaderSum(extension.covered, previous_sum_) == extension.sum) return absl::OkStatus();
  return DataLoss(
      "the header fails its checksum; the file is damaged, or mixes parts of two files");
}

absl::Status IndexChecker::Accept(const std::optional<HeaderExtension>& extension, Record& record) {
  if (record.number == record_count_) {
    return DataLoss("the index counts only ", Counted(record.number, "record"),
                    "; something was appended to the file");
  }
  if (record.number > 0 && extension.has_value() != record_count_.has_value()) {
    return DataLoss(
        "the file mixes indexed and plain records; it is damaged, or joined from two files");
  }
  if (!extension) return absl::OkStatus();

  LC_RETURN_IF_ERROR(CheckHeaderSum(*extension));
  previous_sum_ = extension->sum;
  LC_ASSIGN_OR_RETURN(RecordMetadata metadata, ParseRecordMetadata(extension->metadata));
  if (metadata.name) record.name = metadata.name;
  if (record.number == 0) {
    if (metadata.record_count.value_or(0) == 0)
      return InvalidArgument("the index counts no records");
    record_count_ = metadata.record_count;
    file_metadata_ = std::make_shared<const Metadata>(std::move(metadata.file_metadata));
  }
  if (metadata.block_sums.size() != BlockCount(record.bytes) ||
      metadata.vocab_bytes.value_or(record.bytes) != record.bytes) {
    return DataLoss("the payload has ", Counted(record.bytes, "byte"),
                    ", which is not what the index says; the file is damaged");
  }
  if (!keys_.emplace(metadata.name ? std::string_view(*metadata.name) : Cat(record.number))
           .second) {
    return InvalidArgument("the index gives two records the same name");
  }
  if (!record.vocab_mode) record.vocab_mode = metadata.vocab_mode;
  record.seal = std::make_shared<const BlockChecksums>(
      BlockChecksums{std::move(metadata.block_sums), file_metadata_});
  return absl::OkStatus();
}

}  // namespace loadcombine

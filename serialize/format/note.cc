#include "serialize/format/note.h"

#include <protozero/pbf_writer.hpp>

#include "core/status.h"
#include "serialize/format/protobuf.h"

namespace loadcombine {
namespace {

// The latest version of the indexed format, and the one that is written.
constexpr std::uint64_t kIndexVersion = 1;

enum NoteField : std::uint32_t {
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

void ReadField(protozero::pbf_reader& reader, Note& note) {
  switch (reader.tag_and_type()) {
    case protozero::tag_and_type(kRecordCount, protozero::pbf_wire_type::fixed64):
      note.record_count = reader.get_fixed64();
      break;
    case BytesField(kName):
      note.name = TakeBytes(reader);
      break;
    case BytesField(kBlockSums): {
      const auto sums = reader.get_packed_fixed64();
      note.block_sums.assign(sums.begin(), sums.end());
      break;
    }
    case BytesField(kMetadata):
      ReadMetadataEntry(TakeBytes(reader), note.metadata);
      break;
    case VarintField(kIsByteExact):
      note.vocab_mode = reader.get_uint64() != 0 ? VocabMode::kByteExact : VocabMode::kNfd;
      break;
    case VarintField(kVocabBytes):
      note.vocab_bytes = reader.get_uint64();
      break;
    default:
      reader.skip();
  }
}

}  // namespace

std::string EncodeNote(const Note& note) {
  std::string message;
  protozero::pbf_writer writer(message);
  writer.add_uint64(kFormatVersion, kIndexVersion);
  if (note.record_count) writer.add_fixed64(kRecordCount, *note.record_count);
  if (note.name) writer.add_bytes(kName, *note.name);
  writer.add_packed_fixed64(kBlockSums, note.block_sums.begin(), note.block_sums.end());
  for (const auto& [key, value] : note.metadata) {
    protozero::pbf_writer entry(writer, kMetadata);
    entry.add_bytes(kKey, key);
    entry.add_bytes(kValue, value);
  }
  if (note.vocab_mode) writer.add_bool(kIsByteExact, note.vocab_mode == VocabMode::kByteExact);
  if (note.vocab_bytes) writer.add_uint64(kVocabBytes, *note.vocab_bytes);
  return message;
}

absl::StatusOr<Note> ParseNote(std::string_view message) {
  try {
    protozero::pbf_reader reader = ReaderOf(message);
    if (!reader.next() || reader.tag_and_type() != VarintField(kFormatVersion)) {
      return InvalidArgument("the index does not start with its version");
    }
    if (const std::uint64_t version = reader.get_uint64(); version != kIndexVersion) {
      return Unsupported(Cat("the index has format version ", version,
                             ", and this loadcombine reads up to version ", kIndexVersion,
                             "; upgrade loadcombine"));
    }
    Note note;
    while (reader.next()) ReadField(reader, note);
    return note;
  } catch (const protozero::exception&) {
    return InvalidArgument("the index is not a valid protobuf message");
  }
}

}  // namespace loadcombine

#include "serialize/format/record_codec.h"

#include <algorithm>
#include <array>

#include "loadcombine/vocab/unicode.h"
#include "serialize/format/tensor_desc.h"

namespace loadcombine {
namespace {

constexpr std::uint32_t kVersionOfRecords = 0;

absl::Status ReadVersion(Cursor& cursor, std::string_view what) {
  LC_ASSIGN_OR_RETURN(const auto version, cursor.Read<std::uint32_t>(what));
  if (version == kVersionOfRecords) return absl::OkStatus();
  return InvalidArgument(what, " is ", version, ", not 0");
}

// Refuses a count that the rest of the source cannot hold, before anything is allocated for it.
absl::Status RequireItems(Cursor& cursor, std::uint64_t count, std::uint64_t min_bytes_each,
                          std::string_view noun) {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(count, min_bytes_each, &bytes)) bytes = UINT64_MAX;
  absl::Status status = cursor.Require(bytes, noun);
  if (status.ok() || !IsParseError(status)) return status;
  return cursor.Require(bytes, Cat("a list of ", Counted(count, noun)));
}

// Grows with the bytes that are really there, since a stream's size is not known.
template <typename Integer>
absl::Status ReadIntegers(Cursor& cursor, const Limits& limits, const Record& record,
                          std::uint64_t count, std::string_view noun, std::vector<Integer>& out) {
  LC_RETURN_IF_ERROR(RequireItems(cursor, count, sizeof(Integer), noun));
  LC_RETURN_IF_ERROR(limits.Check(Limit::kOffsets, count));
  const std::uint64_t header_bytes =
      cursor.offset() - record.header_offset + count * sizeof(Integer);
  LC_RETURN_IF_ERROR(limits.Check(Limit::kMemory, kOffsetListCopies * header_bytes));
  while (out.size() < count) {
    LC_ASSIGN_OR_RETURN(const Integer value, cursor.Read<Integer>(noun));
    out.push_back(value);
  }
  return absl::OkStatus();
}

absl::Status ReadLoD(Cursor& cursor, const Limits& limits, Record& record) {
  LoD& lod = record.lod;
  LC_ASSIGN_OR_RETURN(const auto levels, cursor.Read<std::uint64_t>("the LoD level count"));
  LC_RETURN_IF_ERROR(limits.Check(Limit::kLoDLevels, levels));
  while (lod.size() < levels) {
    std::vector<std::uint64_t>& offsets = lod.emplace_back();
    LC_ASSIGN_OR_RETURN(const auto bytes, cursor.Read<std::uint64_t>("a LoD level's length"));
    if (bytes % sizeof(std::uint64_t) != 0) {
      return InvalidArgument("a LoD level's length of ", bytes, " bytes is not a multiple of 8");
    }
    LC_RETURN_IF_ERROR(
        ReadIntegers(cursor, limits, record, bytes / sizeof(std::uint64_t), "LoD offset", offsets));
  }
  return absl::OkStatus();
}

absl::Status ReadRows(Cursor& cursor, const Limits& limits, Record& record) {
  LC_ASSIGN_OR_RETURN(const auto count, cursor.Read<std::uint64_t>("the row count"));
  LC_RETURN_IF_ERROR(ReadIntegers(cursor, limits, record, count, "row id", record.rows));
  LC_ASSIGN_OR_RETURN(record.height, cursor.Read<std::int64_t>("the height"));
  return absl::OkStatus();
}

// Takes a run of bytes whose length came from the file.
// A length beyond the end of the source is damage, and no reason to raise a limit.
absl::StatusOr<std::string_view> TakeLimited(Cursor& cursor, std::uint64_t bytes,
                                             const Limits& limits, Limit limit,
                                             std::string_view what) {
  if (bytes <= limits.Get(limit)) return cursor.Take(bytes, what);
  LC_RETURN_IF_ERROR(cursor.Require(bytes, what));
  return limits.Check(limit, bytes);
}

template <typename Integer>
void Append(Integer value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

// All of a record before its descriptor, or before the bytes of a vocabulary's extension. There is
// only one way to write this, so it also gives back the bytes that a header was read from.
std::string EncodeUpTo(std::size_t body_bytes, const Record& record) {
  std::string bytes;
  if (record.kind == RecordKind::kVocab) {
    Append(record.tokens + 1, bytes);
    Append<std::uint64_t>(body_bytes, bytes);
    return bytes;
  }
  Append(kVersionOfRecords, bytes);
  if (record.kind == RecordKind::kDense) {
    Append<std::uint64_t>(record.lod.size(), bytes);
    for (const std::vector<std::uint64_t>& offsets : record.lod) {
      Append<std::uint64_t>(offsets.size() * sizeof(std::uint64_t), bytes);
      for (const std::uint64_t offset : offsets) Append(offset, bytes);
    }
  } else {
    Append<std::uint64_t>(record.rows.size(), bytes);
    for (const std::int64_t row : record.rows) Append(row, bytes);
    Append(record.height, bytes);
  }
  Append(kVersionOfRecords, bytes);
  Append(static_cast<std::int32_t>(body_bytes), bytes);
  return bytes;
}

absl::Status SkipVocabEntries(Cursor& cursor, const Limits& limits, std::uint64_t count) {
  for (const std::uint64_t start = cursor.offset(); count > 0;) {
    // A stream keeps all of the entries until they are loaded.
    if (cursor.is_stream())
      LC_RETURN_IF_ERROR(limits.Check(Limit::kMemory, 2 * (cursor.offset() - start)));

    // Skips the whole entries that are buffered.
    std::string_view rest = cursor.buffered();
    while (count > 1 && TakeVocabEntry(rest, limits.Get(Limit::kToken))) --count;
    LC_RETURN_IF_ERROR(cursor.Take(cursor.buffered().size() - rest.size(), "tokens").status());
    // The next entry is read field by field, which refills the buffer or reports the error.
    LC_ASSIGN_OR_RETURN(const auto length, cursor.Read<std::uint64_t>("a token's length"));
    LC_RETURN_IF_ERROR(TakeLimited(cursor, length, limits, Limit::kToken, "a token").status());
    LC_RETURN_IF_ERROR(cursor.Read<std::int32_t>("a token's id").status());
    --count;
  }
  return absl::OkStatus();
}

absl::Status ReadTensorHeader(Cursor& cursor, const Limits& limits, Record& record,
                              std::optional<HeaderExtension>& extension) {
  const bool is_dense = record.kind == RecordKind::kDense;
  LC_RETURN_IF_ERROR(ReadVersion(cursor, "the record version"));
  LC_RETURN_IF_ERROR(is_dense ? ReadLoD(cursor, limits, record) : ReadRows(cursor, limits, record));
  LC_RETURN_IF_ERROR(ReadVersion(cursor, "the tensor version"));

  LC_ASSIGN_OR_RETURN(const auto size, cursor.Read<std::int32_t>("the descriptor size"));
  if (size < 0) return InvalidArgument("the descriptor size is negative (", size, ")");
  if (size == 0 && record.lod.empty() && is_dense) {
    return InvalidArgument("the header is all zeros, as in a file that was only partly written");
  }
  LC_ASSIGN_OR_RETURN(
      const std::string_view message,
      TakeLimited(cursor, size, limits, Limit::kDescriptor, "the tensor descriptor"));
  if (IsExtension(record.kind, message)) {
    LC_ASSIGN_OR_RETURN(extension,
                        ParseExtension(record.kind, EncodeUpTo(message.size(), record), message));
  }
  LC_ASSIGN_OR_RETURN(TensorDesc desc, ParseTensorDesc(message, limits));
  record.dtype = desc.dtype;
  record.shape = std::move(desc.shape);
  record.offset = cursor.offset();
  LC_ASSIGN_OR_RETURN(record.bytes, ByteSize(record.dtype, record.shape));
  return is_dense ? CheckLoD(record.lod, record.shape)
                  : CheckRows(record.rows.size(), record.shape);
}

absl::Status ReadVocabExtension(Cursor& cursor, const Limits& limits, Record& record,
                                std::optional<HeaderExtension>& extension) {
  LC_ASSIGN_OR_RETURN(const std::string_view start,
                      cursor.Peek(sizeof(std::uint64_t) + kSignatureBytes));
  if (record.tokens == 0 ||
      !IsExtension(record.kind, start.substr(std::min(start.size(), sizeof(std::uint64_t))))) {
    return absl::OkStatus();
  }

  extension.emplace();
  --record.tokens;
  LC_ASSIGN_OR_RETURN(const auto length, cursor.Read<std::uint64_t>("the index's length"));
  LC_ASSIGN_OR_RETURN(const std::string_view token,
                      TakeLimited(cursor, length, limits, Limit::kToken, "the index"));
  LC_ASSIGN_OR_RETURN(extension,
                      ParseExtension(record.kind, EncodeUpTo(token.size(), record), token));
  LC_ASSIGN_OR_RETURN(const auto id, cursor.Read<std::int32_t>("the index's id"));
  if (id == kExtensionTokenId) return absl::OkStatus();
  return DataLoss("the index's id is ", id, ", not -1; the file is damaged");
}

absl::Status ReadVocabHeader(Cursor& cursor, const Limits& limits, Record& record,
                             std::optional<HeaderExtension>& extension) {
  LC_ASSIGN_OR_RETURN(record.tokens, cursor.Read<std::uint64_t>("the token count"));
  LC_RETURN_IF_ERROR(ReadVocabExtension(cursor, limits, record, extension));
  LC_RETURN_IF_ERROR(RequireItems(cursor, record.tokens, kMinVocabEntryBytes, "token"));

  record.offset = cursor.offset();
  LC_RETURN_IF_ERROR(limits.Check(Limit::kTokens, record.tokens));
  LC_RETURN_IF_ERROR(SkipVocabEntries(cursor, limits, record.tokens));
  record.bytes = cursor.offset() - record.offset;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RecordKind> GuessKind(Cursor& cursor) {
  // As a dense record with no LoD would have them. If the first eight bytes are an empty
  // vocabulary, all from `lod_levels_high` on belongs to the next record.
  struct {
    std::uint32_t version, lod_levels_low, lod_levels_high, tensor_version, descriptor_bytes;
    std::uint32_t unused, next_descriptor_bytes;
  } start{};
  LC_ASSIGN_OR_RETURN(const std::string_view head, cursor.Peek(sizeof(start)));
  std::copy(head.begin(), head.end(), reinterpret_cast<char*>(&start));

  // A dense record starts with version 0, a vocabulary with its count.
  if (start.version != 0) return RecordKind::kVocab;

  // An empty vocabulary is eight zero bytes, which is also how a dense record without LoD starts,
  // and what a zeroed or cut file shows. It is assumed only when another record clearly follows.
  const bool could_be_dense =
      start.lod_levels_low != 0 || (start.lod_levels_high == 0 && start.descriptor_bytes != 0);
  const bool record_follows =
      start.lod_levels_high != 0 || start.tensor_version != 0 || start.next_descriptor_bytes != 0;
  return !could_be_dense && record_follows ? RecordKind::kVocab : RecordKind::kDense;
}

absl::Status ReadHeader(Cursor& cursor, const Limits& limits, Record& record,
                        std::optional<HeaderExtension>& extension) {
  return record.kind == RecordKind::kVocab ? ReadVocabHeader(cursor, limits, record, extension)
                                           : ReadTensorHeader(cursor, limits, record, extension);
}

absl::StatusOr<Vocab> ParseVocab(std::string_view entries, std::uint64_t count, VocabMode mode) {
  Vocab vocab(mode);
  vocab.Reserve(std::min(count, entries.size() / kMinVocabEntryBytes));
  std::vector<Vocab::Token> batch;
  for (; count > 0; count -= batch.size()) {
    batch.resize(std::min<std::uint64_t>(count, 256));
    for (Vocab::Token& token : batch) {
      const std::optional<Vocab::Token> entry = TakeVocabEntry(entries);
      if (!entry)
        return WithErrorKind(ErrorKind::kChanged,
                             Unavailable("the tokens changed after the header was read"));
      token = *entry;
    }
    vocab.Add(batch);
  }
  return vocab;
}

std::string EncodeHeader(const Record& record) {
  if (record.kind == RecordKind::kVocab) {
    std::string count;
    Append(record.tokens, count);
    return count;
  }
  const std::string descriptor = EncodeTensorDesc(record.dtype, record.shape);
  return EncodeUpTo(descriptor.size(), record) + descriptor;
}

absl::StatusOr<std::string> EncodeIndexedHeader(const Record& record, std::string_view metadata,
                                                const Limits& limits, std::uint64_t& sum) {
  const bool is_vocab = record.kind == RecordKind::kVocab;
  std::string body =
      EncodeExtension(record, metadata, record.header_offset + EncodeUpTo(0, record).size());
  LC_RETURN_IF_ERROR(
      Annotate("a record's name, checksums and metadata",
               limits.Check(is_vocab ? Limit::kToken : Limit::kDescriptor, body.size())));
  std::string header = EncodeUpTo(body.size(), record);
  sum = FinishExtension(record.kind, header, body, sum);
  header += body;
  if (is_vocab) Append(kExtensionTokenId, header);
  return header;
}

Record HeaderOf(const Vocab& vocab, std::string_view entries) {
  return {.bytes = entries.size(),
          .kind = RecordKind::kVocab,
          .tokens = vocab.size(),
          .vocab_mode = vocab.mode()};
}

void AppendVocabEntry(std::string_view token, std::int32_t id, std::string& entries) {
  Append<std::uint64_t>(token.size(), entries);
  entries += token;
  Append(id, entries);
}

absl::StatusOr<std::string> EncodeVocabEntries(const Vocab& vocab, const Limits& limits) {
  std::string entries;
  for (const auto& [key, id] : vocab) {
    const std::optional<std::string> token = ToUtf8(key);
    if (!token) return InvalidArgument("the token with id ", id, " is not Unicode");
    if (const absl::Status size = limits.Check(Limit::kToken, token->size()); !size.ok()) {
      return Annotate(Cat("id ", id), size);
    }
    AppendVocabEntry(*token, id, entries);
  }
  return entries;
}

absl::Status CheckRows(std::size_t rows, const Shape& shape) {
  if (!shape.empty() && static_cast<std::int64_t>(rows) <= shape[0]) return absl::OkStatus();
  return InvalidArgument("shape ", ToString(shape), " has no room for ", Counted(rows, "row"));
}

}  // namespace loadcombine

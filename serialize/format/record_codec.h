// The bytes of a record, as docs/internals/file-format.md lays them out.
#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/record.h"
#include "serialize/format/header_extension.h"
#include "serialize/io/cursor.h"

namespace loadcombine {

// How many times a load may hold LoD offsets or row ids: as read, in records, and in the value.
inline constexpr std::uint64_t kOffsetListCopies = 4;

// Tells a dense record from a vocabulary by its first bytes.
absl::StatusOr<RecordKind> GuessKind(Cursor& cursor);

// Reads and checks a record of `record.kind`, and fills in all that the bytes say. The cursor is
// left at a tensor's payload, or past a vocabulary's, whose size only a walk can tell.
// `extension` is set if the record starts with one, even a damaged one; a vocabulary's counts as
// header, and not as a token.
absl::Status ReadHeader(Cursor& cursor, const Limits& limits, Record& record,
                        std::optional<HeaderExtension>& extension);

// An entry is a 64-bit length, the token's bytes, and a 32-bit id.
inline constexpr std::uint64_t kMinVocabEntryBytes = sizeof(std::uint64_t) + sizeof(std::int32_t);

// Takes the first entry off `entries`, if all of it is there and its token is not too long.
inline std::optional<Vocab::Token> TakeVocabEntry(std::string_view& entries,
                                                  std::uint64_t max_token_bytes = UINT64_MAX) {
  if (entries.size() < kMinVocabEntryBytes) return std::nullopt;
  std::uint64_t length = 0;
  std::memcpy(&length, entries.data(), sizeof(length));
  if (length > std::min<std::uint64_t>(entries.size() - kMinVocabEntryBytes, max_token_bytes))
    return std::nullopt;

  Vocab::Token token{{entries.data() + sizeof(length), length}, 0};
  std::memcpy(&token.id, entries.data() + sizeof(length) + length, sizeof(token.id));
  entries.remove_prefix(kMinVocabEntryBytes + length);
  return token;
}

// From a vocabulary's payload.
absl::StatusOr<Vocab> ParseVocab(std::string_view entries, std::uint64_t count, VocabMode mode);

// All that comes before the payload in a plain file.
std::string EncodeHeader(const Record& record);

// The same in an indexed file, at `record.header_offset`. `sum` goes in as the previous record's,
// and comes out as this one's.
absl::StatusOr<std::string> EncodeIndexedHeader(const Record& record, std::string_view metadata,
                                                const Limits& limits, std::uint64_t& sum);

void AppendVocabEntry(std::string_view token, std::int32_t id, std::string& entries);

// A vocabulary's payload, and the header to go with it.
absl::StatusOr<std::string> EncodeVocabEntries(const Vocab& vocab, const Limits& limits);
Record HeaderOf(const Vocab& vocab, std::string_view entries);

// A SelectedRows needs a row of values for each id. Paddle's sparse tables keep spare rows, and
// use ids beyond their height, so neither is an error.
absl::Status CheckRows(std::size_t rows, const Shape& shape);

}  // namespace loadcombine

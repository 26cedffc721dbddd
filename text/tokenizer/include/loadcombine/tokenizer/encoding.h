// A tokenizer's inputs, options and results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loadcombine/core/cxx20.h"

namespace loadcombine {

// UTF-8, borrowed for the duration of a call.
struct TextInput {
  std::string_view text;
  std::optional<std::string_view> pair;
};

enum class Side : std::uint8_t { kRight, kLeft };

// The sides on which a model's texts are truncated and padded.
struct Sides {
  Side truncation = Side::kRight;
  Side padding = Side::kRight;
};

struct Truncation {
  // Which text of a pair is truncated.
  enum class From : std::uint8_t { kLongest, kFirst, kSecond };
  // What happens to an input that is too long. kKeep only counts the excess.
  enum class Overflow : std::uint8_t { kCut, kKeep, kFail };

  std::size_t max_length = 0;  // Includes the special tokens, which are never truncated.
  From from = From::kLongest;
  Side side = Side::kRight;
  Overflow overflow = Overflow::kCut;
};

struct Padding {
  std::optional<std::size_t> length;  // By default the batch's longest. Never truncates.
  std::size_t multiple_of = 1;        // The length is rounded up to a multiple of this.
  Side side = Side::kRight;
  std::optional<std::int32_t> id;  // By default the pad token's, else the end token's, else 0.
  std::int32_t type_id = 0;
};

enum class OffsetUnit : std::uint8_t { kNone, kBytes, kCodePoints };

struct EncodeOptions {
  bool add_special_tokens = true;
  // False treats special tokens such as "[SEP]" in a text as plain text. Use it for untrusted text.
  bool match_special_tokens = true;
  std::optional<Truncation> truncation;
  std::optional<Padding> padding;
  bool with_masks = true;  // False leaves type_ids and mask empty, which saves a tenth of the time.
  OffsetUnit offsets = OffsetUnit::kNone;
  // For a batch: the maximum, including the calling thread. 0 means the number of usable CPUs.
  std::size_t threads = 0;
};

// The half-open range [begin, end).
struct Span {
  std::uint32_t begin;
  std::uint32_t end;

  bool operator==(const Span&) const = default;
};

struct Encoding {
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> type_ids;
  std::vector<std::uint8_t> mask;  // 0 for padding, and otherwise 1.

  // These two are empty unless offsets were requested. An offset refers to the original text that
  // the token came from. A special or padding token has {0, 0} and -1.
  std::vector<Span> offsets;
  std::vector<std::int32_t> word_ids;

  // How many tokens were beyond max_length, whether they were cut or kept.
  std::size_t excess = 0;

  bool operator==(const Encoding&) const = default;
};

// A batch as a model takes it: row-major, and padded at least to its longest row.
struct TokenMatrix {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> type_ids;
  std::vector<std::int64_t> mask;
  std::vector<std::int64_t> offsets;   // Two for each id, or none.
  std::vector<std::int64_t> word_ids;  // One for each id, or none.
  std::vector<std::size_t> excess;     // One for each row.
};

// Each is absent if the vocabulary has no such token.
struct SpecialIds {
  std::optional<std::int32_t> start;
  std::optional<std::int32_t> end;
  std::optional<std::int32_t> pad;
  std::optional<std::int32_t> unknown;
  std::optional<std::int32_t> comma;
};

}  // namespace loadcombine

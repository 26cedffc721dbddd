// The "post_processor" of a tokenizer.json, with truncation: from tokens to an Encoding.
#pragma once

#include <span>
#include <vector>

#include "loadcombine/tokenizer/encoding.h"
#include "text/json_value.h"
#include "text/tokenizer/append_buffer.h"

namespace loadcombine::text {

// The tokens of one text.
struct Tokens {
  struct Alignment {
    Span origin;  // In bytes of `text`.
    std::int32_t word;
    // The number of spaces at each end of the token. Set only if offsets are trimmed.
    std::uint32_t leading_spaces, trailing_spaces;
  };

  std::string_view text;
  AppendBuffer<std::int32_t> ids;
  AppendBuffer<Alignment> alignments;  // Empty unless offsets are wanted.
};

class PostProcessor {
 public:
  explicit PostProcessor(const JsonValue& description);

  bool trims_offsets() const { return !trims_.empty(); }
  // The highest id that it adds, or -1.
  std::int32_t highest_id() const;

  // Truncates one text or a pair, and applies the template. Does not pad.
  Encoding Join(std::span<const Tokens> texts, const EncodeOptions& options) const;

 private:
  // A special token, or one of the texts.
  struct Slot {
    std::optional<std::int32_t> id;
    std::size_t text = 0;
    std::int32_t type_id = 0;
  };

  void Add(const JsonValue& description);
  static std::vector<Slot> ParseTemplate(const JsonValue& items, const JsonValue& special_tokens,
                                         std::size_t texts);
  void AddOffsets(const Tokens& tokens, Span kept, OffsetUnit unit, Encoding& out) const;

  std::vector<Slot> single_ = {{.text = 0}};
  std::vector<Slot> pair_ = {{.text = 0}, {.text = 1, .type_id = 1}};
  bool has_template_ = false;
  std::vector<bool> trims_;  // For each trimming processor, its add_prefix_space.
};

// Throws for a length so large that it must be a mistake.
void CheckPadding(const Padding& padding);

// Does nothing unless `options` have padding. A longer encoding stays as it is.
void ApplyPadding(std::span<Encoding> encodings, const EncodeOptions& options,
                  const SpecialIds& ids);

// Without padding in `options`, rows are padded to the longest, on `default_side`.
TokenMatrix ToMatrix(std::vector<Encoding> encodings, const EncodeOptions& options,
                     const SpecialIds& ids, Side default_side);

}  // namespace loadcombine::text

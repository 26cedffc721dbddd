// The "post_processor" of a tokenizer.json, with truncation: from tokens to a row.
#pragma once

#include "loadcombine/tokenizer/encoding.h"
#include "text/json_value.h"
#include "text/tokenizer/growing.h"

namespace loadcombine::text {

// The tokens of one text.
struct Tokens {
  struct Place {
    Span origin;  // In bytes of `text`.
    std::int32_t word;
    // How many characters at the token's ends are spaces. Set only if offsets are trimmed.
    std::uint32_t leading_spaces, trailing_spaces;
  };

  std::string_view text;
  Growing<std::int32_t> ids;
  Growing<Place> places;  // Empty unless offsets are wanted.
};

class PostProcessor {
 public:
  explicit PostProcessor(const JsonValue& description);

  bool trims_offsets() const { return !trims_.empty(); }
  // The highest id that it adds, or -1.
  std::int32_t highest_id() const;

  // `texts` are one or two. Nothing is padded.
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
  std::vector<bool> trims_;  // For each round of trimming, whether a first space is kept.
};

}  // namespace loadcombine::text

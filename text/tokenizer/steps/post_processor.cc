#include "text/tokenizer/steps/post_processor.h"

#include <array>

#include "vocab/utf8.h"

namespace loadcombine::text {
namespace {

using Lengths = std::array<std::size_t, 2>;

// The length of each text after truncating their total to `room`.
Lengths TruncatedLengths(Lengths lengths, std::size_t room, Truncation::From from) {
  if (room == 0) return {0, 0};
  if (from == Truncation::From::kLongest) {
    const std::size_t shorter = lengths[0] > lengths[1] ? 1 : 0;
    lengths[shorter] = std::min(lengths[shorter], room / 2);
    lengths[1 - shorter] = room - lengths[shorter];
    return lengths;
  }
  const std::size_t cut = from == Truncation::From::kFirst ? 0 : 1;
  if (lengths[1 - cut] >= room) {
    ThrowInvalid("only the ", cut == 0 ? "first" : "second",
                 " text may be cut, and the other alone fills max_length");
  }
  lengths[cut] = room - lengths[1 - cut];
  return lengths;
}

Span TrimOffsets(std::string_view text, Span span, std::size_t leading, std::size_t trailing) {
  for (; leading > 0 && span.begin < span.end; --leading)
    span.begin += CharacterAt(text, span.begin).bytes;
  std::uint32_t end = span.end;
  for (; trailing > 0 && end > 0; --trailing) end -= CharacterBefore(text, end).bytes;
  if (trailing == 0) span.end = std::max(end, span.begin);
  return span;
}

std::int32_t IdOfNamedPair(const JsonValue& token_and_id) {
  const std::vector<JsonValue> items = token_and_id.Items();
  if (items.size() != 2) token_and_id.Reject("should be a token and its id");
  return items[1].Count();
}

}  // namespace

PostProcessor::PostProcessor(const JsonValue& description) {
  if (!description.is_null()) Add(description);
}

void PostProcessor::Add(const JsonValue& description) {
  const std::string_view type = description["type"].OneOf(
      {"Sequence", "TemplateProcessing", "BertProcessing", "RobertaProcessing", "ByteLevel"});
  if (type == "Sequence") {
    for (const JsonValue& each : description["processors"].Items()) Add(each);
    return;
  }
  if ((type == "ByteLevel" || type == "RobertaProcessing") &&
      description["trim_offsets"].Bool(true))
    trims_.push_back(description["add_prefix_space"].Bool(true));
  if (type == "ByteLevel") return;

  if (std::exchange(has_template_, true))
    description.RejectUnsupported("adds special tokens a second time, which is not supported");
  if (type == "TemplateProcessing") {
    single_ = ParseTemplate(description["single"], description["special_tokens"], 1);
    pair_ = ParseTemplate(description["pair"], description["special_tokens"], 2);
    return;
  }
  const Slot cls{IdOfNamedPair(description["cls"])}, sep{IdOfNamedPair(description["sep"])};
  single_ = {cls, {.text = 0}, sep};
  if (type == "BertProcessing") {
    pair_ = {cls, {.text = 0}, sep, {.text = 1, .type_id = 1}, {.id = sep.id, .type_id = 1}};
  } else {
    pair_ = {cls, {.text = 0}, sep, sep, {.text = 1}, sep};
  }
}

std::vector<PostProcessor::Slot> PostProcessor::ParseTemplate(const JsonValue& items,
                                                              const JsonValue& special_tokens,
                                                              std::size_t texts) {
  constexpr std::size_t kMaxSlots = 256;
  std::vector<Slot> slots;
  for (const JsonValue& item : items.Items()) {
    if (const JsonValue text = item["Sequence"]; !text.is_null()) {
      slots.push_back({std::nullopt, text["id"].IndexIn({"A", "B"}), text["type_id"].Count()});
      if (slots.back().text >= texts) text.Reject("is the second text, and there is only one");
    } else {
      const JsonValue token = item["SpecialToken"];
      const JsonValue ids = special_tokens[token["id"].String()]["ids"];
      if (ids.is_null()) ids.Reject("is missing");
      for (const JsonValue& id : ids.Items())
        slots.push_back({id.Count(), 0, token["type_id"].Count()});
    }
    if (slots.size() > kMaxSlots) items.RejectOverLimit("has more than ", kMaxSlots, " items");
  }
  return slots;
}

std::int32_t PostProcessor::highest_id() const {
  std::int32_t highest = -1;
  for (const std::vector<Slot>* slots : {&single_, &pair_}) {
    for (const Slot& slot : *slots) highest = std::max(highest, slot.id.value_or(-1));
  }
  return highest;
}

Encoding PostProcessor::Join(std::span<const Tokens> texts, const EncodeOptions& options) const {
  const std::vector<Slot>& slots = texts.size() == 1 ? single_ : pair_;
  if (slots.empty())
    ThrowUnsupported("this tokenizer has no template for ", Counted(texts.size(), "text"));

  // Truncate, leaving room for the special tokens.
  const std::size_t added =
      options.add_special_tokens
          ? std::ranges::count_if(slots, [](auto& s) { return s.id.has_value(); })
          : 0;
  Lengths lengths = {texts[0].ids.size(), texts.size() > 1 ? texts[1].ids.size() : 0};
  Encoding out;
  const Truncation truncation = options.truncation.value_or(Truncation{.max_length = SIZE_MAX});
  if (const std::size_t all = added + lengths[0] + lengths[1]; all > truncation.max_length) {
    out.excess = all - truncation.max_length;
    if (truncation.overflow == Truncation::Overflow::kFail)
      ThrowInvalid("the text has ", all, " tokens, and at most ", truncation.max_length,
                   " are allowed");
    if (truncation.overflow == Truncation::Overflow::kCut) {
      if (added > truncation.max_length)
        ThrowInvalid("a length of ", truncation.max_length, " has no room for the ", added,
                     " special tokens");
      lengths = TruncatedLengths(lengths, truncation.max_length - added, truncation.from);
    }
  }

  // Fill in the template.
  out.ids.reserve(added + lengths[0] + lengths[1]);
  if (options.with_masks) out.type_ids.reserve(out.ids.capacity());
  const bool has_offsets = options.offsets != OffsetUnit::kNone;
  for (const Slot& slot : slots) {
    if (!slot.id) {
      const Tokens& tokens = texts[slot.text];
      const auto count = static_cast<std::uint32_t>(lengths[slot.text]);
      const std::uint32_t first = truncation.side == Side::kLeft ? tokens.ids.size() - count : 0;
      out.ids.insert(out.ids.end(), tokens.ids.data() + first, tokens.ids.data() + first + count);
      if (has_offsets) AddOffsets(tokens, {first, first + count}, options.offsets, out);
    } else if (options.add_special_tokens) {
      out.ids.push_back(*slot.id);
      if (has_offsets) out.offsets.push_back({0, 0});
      if (has_offsets) out.word_ids.push_back(-1);
    }
    if (options.with_masks) out.type_ids.resize(out.ids.size(), slot.type_id);
  }
  out.mask.assign(out.type_ids.size(), 1);
  return out;
}

void PostProcessor::AddOffsets(const Tokens& tokens, Span kept, OffsetUnit unit,
                               Encoding& out) const {
  CodePointCounter counter(tokens.text);
  for (std::size_t i = kept.begin; i < kept.end; ++i) {
    auto [span, word, leading, trailing] = tokens.alignments[i];
    for (const bool keeps_first_space : trims_) {
      const bool is_kept =
          keeps_first_space && leading == 1 && (i == kept.begin || span.begin == 0);
      span = TrimOffsets(tokens.text, span, is_kept ? 0 : leading, trailing);
    }
    if (unit == OffsetUnit::kCodePoints) {
      span.begin = counter.At(span.begin);
      span.end = counter.At(span.end);
    }
    out.offsets.push_back(span);
    out.word_ids.push_back(word);
  }
}

}  // namespace loadcombine::text

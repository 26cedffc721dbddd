#include "text/tokenizer/steps/pre_tokenizers.h"

#include "text/characters.h"
#include "text/tokenizer/steps/byte_level.h"
#include "text/tokenizer/steps/pattern.h"
#include "text/tokenizer/steps/scanners.h"

namespace loadcombine::text {
namespace {

using SplitStep = std::function<void(Words&)>;

// What becomes of a delimiter.
enum class Behavior : std::uint8_t { kIsolated, kRemoved, kWithPrevious, kWithNext, kContiguous };

Behavior BehaviorOf(const JsonValue& description) {
  return description["behavior"].As<Behavior>(
      {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
}

// Takes the delimiters of one word in order, and adds the words that result.
class Divider {
 public:
  Divider(Span word, Behavior behavior, bool is_inverted, Growing<Span>& out)
      : word_(word),
        open_{word.begin, word.begin},
        behavior_(behavior),
        is_inverted_(is_inverted),
        out_(out) {}

  // Positions are within the word.
  void Match(std::size_t begin, std::size_t end) {
    if (word_.begin + begin > open_.end) Extend(word_.begin + begin, is_inverted_);
    Extend(word_.begin + end, !is_inverted_);
  }

  void Finish() {
    if (word_.end > open_.end) Extend(word_.end, is_inverted_);
    Close();
  }

 private:
  void Extend(std::size_t end, bool is_delimiter) {
    const bool joins = (behavior_ == Behavior::kWithPrevious && is_delimiter && !was_delimiter_) ||
                       (behavior_ == Behavior::kWithNext && !is_delimiter && was_delimiter_) ||
                       (behavior_ == Behavior::kContiguous && is_delimiter == was_delimiter_);
    if (!joins) Close();
    open_.end = static_cast<std::uint32_t>(end);
    if (is_delimiter && behavior_ == Behavior::kRemoved) open_.begin = open_.end;
    was_delimiter_ = is_delimiter;
  }

  void Close() {
    if (open_.end > open_.begin) out_.Add(open_);
    open_.begin = open_.end;
  }

  Span word_, open_;
  Behavior behavior_;
  bool is_inverted_;
  bool was_delimiter_ = false;
  Growing<Span>& out_;
};

// `find(word, divider)` reports the word's matches.
template <typename Find>
SplitStep Dividing(Behavior behavior, bool is_inverted, Find find) {
  return [=](Words& words) {
    for (const Span word : words.undivided.span()) {
      Divider divider(word, behavior, is_inverted, words.spans);
      find(words.text.Part(word.begin, word.end).bytes, divider);
      divider.Finish();
    }
  };
}

SplitStep AtEachWith(std::uint32_t mask, Behavior behavior) {
  return Dividing(behavior, false, [mask](std::string_view word, Divider& divider) {
    const Properties properties;
    for (std::size_t at = 0; (at = properties.Find(word, at, mask)) < word.size();) {
      const std::size_t end = at + CharacterAt(word, at).bytes;
      divider.Match(std::exchange(at, end), end);
    }
  });
}

SplitStep AtEach(const std::string& delimiter, Behavior behavior) {
  return Dividing(behavior, false, [delimiter](std::string_view word, Divider& divider) {
    for (std::size_t at = 0; (at = word.find(delimiter, at)) != word.npos; at += delimiter.size())
      divider.Match(at, at + delimiter.size());
  });
}

SplitStep ByPattern(const JsonValue& description) {
  return Dividing(BehaviorOf(description), description["invert"].Bool(false),
                  [pattern = Pattern(description["pattern"])](std::string_view word, Divider& to) {
                    pattern.ForEachMatch(word, [&](auto begin, auto end) { to.Match(begin, end); });
                  });
}

// \w+|[^\w\s]+
SplitStep IntoWordsAndMarks() {
  return Dividing(Behavior::kRemoved, true, [](std::string_view word, Divider& divider) {
    const Properties properties;
    for (std::size_t at = 0; (at = properties.Skip(word, at, kSpace)) < word.size();) {
      std::size_t end = properties.Skip(word, at, kWordCharacter);
      if (end == at) end = properties.Find(word, at, kWordCharacter | kSpace);
      divider.Match(std::exchange(at, end), end);
    }
  });
}

SplitStep Scanning(void (*scan)(std::string_view, Span, Growing<Span>&)) {
  return [scan](Words& words) {
    for (const Span word : words.undivided.span()) scan(words.text.bytes, word, words.spans);
  };
}

// `edit(editor, word)` may cut and put within the word, and at its start.
template <typename Edit>
SplitStep Editing(Edit edit) {
  return [=](Words& words) {
    Editor& editor = words.editors.Start(words.text);
    for (const Span word : words.undivided.span()) {
      const std::uint32_t begin = editor.PositionOf(word.begin);
      edit(editor, word, words);
      words.spans.Add({begin, editor.PositionOf(word.end)});
    }
    words.text = editor.Finish();
  };
}

enum class Prefix : std::uint8_t { kAlways, kFirst, kNever };

bool IsFirst(Span word, const Words& words) {
  return words.text.origins[word.begin].begin == words.first_origin;
}

SplitStep MarkingSpaces(const std::string& mark, Prefix prefix) {
  return Editing([=](Editor& editor, Span word, const Words& words) {
    const std::string_view bytes = words.text.Part(word.begin, word.end).bytes;
    if ((prefix == Prefix::kAlways || (prefix == Prefix::kFirst && IsFirst(word, words))) &&
        !bytes.starts_with(' ') && !bytes.starts_with(mark))
      editor.Replace(word.begin, word.begin, std::string_view(mark));
    for (std::size_t at = 0; (at = bytes.find(' ', at)) != bytes.npos; ++at)
      editor.Replace(word.begin + at, word.begin + at + 1, std::string_view(mark));
  });
}

void AddSpaceUnlessThere(Editor& editor, Span word, const Words& words) {
  if (words.text.bytes[word.begin] != ' ') editor.Replace(word.begin, word.begin, U' ');
}

void AddSpaceIfFirst(Editor& editor, Span word, const Words& words) {
  if (IsFirst(word, words)) editor.Replace(word.begin, word.begin, U' ');
}

void SpellWordInBytes(Editor& editor, Span word, const Words& words) {
  for (std::size_t at = word.begin; at < word.end; ++at)
    editor.Replace(at, at + 1, CharacterForByte(words.text.bytes[at]));
}

std::string OneCharacter(const JsonValue& value) {
  if (CountCharacters(value.String()) != 1) value.Reject("should be one character");
  return std::string(value.String());
}

}  // namespace

PreTokenizer::PreTokenizer(const JsonValue& description, bool model_takes_bytes) {
  if (!description.is_null()) Add(description);
  gives_bytes_ = gives_bytes_ && model_takes_bytes;
  if (gives_bytes_) steps_.pop_back();
}

void PreTokenizer::Add(const JsonValue& description) {
  // DummyPrefix is our own, for SentencePiece models that mark only the start of a text.
  const std::string_view type = description["type"].Among(
      {"Sequence", "BertPreTokenizer", "ByteLevel", "Metaspace", "Split", "Whitespace",
       "WhitespaceSplit", "Digits", "Punctuation", "CharDelimiterSplit", "DummyPrefix"});
  if (type == "Sequence") {
    for (const JsonValue& each : description["pretokenizers"].Items()) Add(each);
    return;
  }
  gives_bytes_ = type == "ByteLevel";
  if (type == "ByteLevel") {
    if (description["add_prefix_space"].Bool()) steps_.push_back(Editing(AddSpaceUnlessThere));
    if (description["use_regex"].Bool(true)) steps_.push_back(Scanning(ScanLikeGpt2));
    steps_.push_back(Editing(SpellWordInBytes));
  } else if (type == "Metaspace") {
    const std::string mark = OneCharacter(description["replacement"]);
    const Prefix prefix =
        description["add_prefix_space"].Bool(true)
            ? description["prepend_scheme"].As<Prefix>({"always", "first", "never"})
            : Prefix::kNever;
    needs_origins_ |= prefix == Prefix::kFirst;
    steps_.push_back(MarkingSpaces(mark, prefix));
    if (description["split"].Bool(true)) steps_.push_back(AtEach(mark, Behavior::kWithNext));
  } else if (type == "DummyPrefix") {
    needs_origins_ = true;
    steps_.push_back(Editing(AddSpaceIfFirst));
  } else if (type == "Digits") {
    const bool is_each_alone = description["individual_digits"].Bool();
    steps_.push_back(
        AtEachWith(kNumeric, is_each_alone ? Behavior::kIsolated : Behavior::kContiguous));
  } else if (type == "Punctuation") {
    steps_.push_back(AtEachWith(kBertPunctuation, BehaviorOf(description)));
  } else if (type == "CharDelimiterSplit") {
    steps_.push_back(AtEach(OneCharacter(description["delimiter"]), Behavior::kRemoved));
  } else if (type == "Split") {
    steps_.push_back(ByPattern(description));
  } else if (type == "Whitespace") {
    steps_.push_back(IntoWordsAndMarks());
  } else {
    steps_.push_back(Scanning(type == "WhitespaceSplit" ? ScanSpaced : ScanLikeBert));
  }
}

void PreTokenizer::Split(Text text, Words& words) const {
  words.text = text;
  words.spans.Clear();
  words.spans.Add({0, static_cast<std::uint32_t>(text.size())});
  for (const Step& step : steps_) {
    std::swap(words.spans, words.undivided);
    words.spans.Clear();
    step(words);
  }
}

}  // namespace loadcombine::text

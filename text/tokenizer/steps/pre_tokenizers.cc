#include "text/tokenizer/steps/pre_tokenizers.h"

#include "text/characters.h"
#include "text/tokenizer/steps/byte_level.h"
#include "text/tokenizer/steps/pattern.h"

namespace loadcombine::text {
namespace {

// SplitDelimiterBehavior in `tokenizers`.
enum class Behavior : std::uint8_t { kIsolated, kRemoved, kWithPrevious, kWithNext, kContiguous };

Behavior BehaviorOf(const JsonValue& description) {
  return description["behavior"].As<Behavior>(
      {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
}

// Splits one word, given its delimiters in order.
class WordSplitter {
 public:
  WordSplitter(Span word, Behavior behavior, bool is_inverted, AppendBuffer<Span>& out)
      : word_(word),
        current_{word.begin, word.begin},
        behavior_(behavior),
        is_inverted_(is_inverted),
        out_(out) {}

  // Positions are within the word.
  void Match(std::size_t begin, std::size_t end) {
    if (word_.begin + begin > current_.end) Extend(word_.begin + begin, is_inverted_);
    Extend(word_.begin + end, !is_inverted_);
  }

  void Finish() {
    if (word_.end > current_.end) Extend(word_.end, is_inverted_);
    Flush();
  }

 private:
  void Extend(std::size_t end, bool is_delimiter) {
    const bool joins = (behavior_ == Behavior::kWithPrevious && is_delimiter && !was_delimiter_) ||
                       (behavior_ == Behavior::kWithNext && !is_delimiter && was_delimiter_) ||
                       (behavior_ == Behavior::kContiguous && is_delimiter == was_delimiter_);
    if (!joins) Flush();
    current_.end = static_cast<std::uint32_t>(end);
    if (is_delimiter && behavior_ == Behavior::kRemoved) current_.begin = current_.end;
    was_delimiter_ = is_delimiter;
  }

  void Flush() {
    if (current_.end > current_.begin) out_.Add(current_);
    current_.begin = current_.end;
  }

  Span word_, current_;
  Behavior behavior_;
  bool is_inverted_;
  bool was_delimiter_ = false;
  AppendBuffer<Span>& out_;
};

// `find(word, splitter)` reports the word's matches.
template <typename Find>
SplitStep SplitStepFrom(Behavior behavior, bool is_inverted, Find find) {
  return [=](Words& words) {
    for (const Span word : words.previous.span()) {
      WordSplitter splitter(word, behavior, is_inverted, words.spans);
      find(words.text.Part(word.begin, word.end).bytes, splitter);
      splitter.Finish();
    }
  };
}

SplitStep SplitAtProperty(std::uint32_t mask, Behavior behavior) {
  return SplitStepFrom(behavior, false, [mask](std::string_view word, WordSplitter& splitter) {
    const Properties properties;
    for (std::size_t at = 0; (at = properties.Find(word, at, mask)) < word.size();) {
      const std::size_t end = at + CharacterAt(word, at).bytes;
      splitter.Match(std::exchange(at, end), end);
    }
  });
}

SplitStep SplitAtString(const std::string& delimiter, Behavior behavior) {
  return SplitStepFrom(behavior, false, [delimiter](std::string_view word, WordSplitter& splitter) {
    for (std::size_t at = 0; (at = word.find(delimiter, at)) != word.npos; at += delimiter.size())
      splitter.Match(at, at + delimiter.size());
  });
}

SplitStep SplitAtPattern(const JsonValue& description) {
  return SplitStepFrom(
      BehaviorOf(description), description["invert"].Bool(false),
      [pattern = Pattern(description["pattern"])](std::string_view word, WordSplitter& to) {
        pattern.ForEachMatch(word, [&](auto begin, auto end) { to.Match(begin, end); });
      });
}

// \w+|[^\w\s]+
SplitStep WhitespaceStep() {
  return SplitStepFrom(Behavior::kRemoved, true, [](std::string_view word, WordSplitter& splitter) {
    const Properties properties;
    for (std::size_t at = 0; (at = properties.Skip(word, at, kSpace)) < word.size();) {
      std::size_t end = properties.Skip(word, at, kWordCharacter);
      if (end == at) end = properties.Find(word, at, kWordCharacter | kSpace);
      splitter.Match(std::exchange(at, end), end);
    }
  });
}

SplitStep ScanStep(void (*scan)(std::string_view, Span, AppendBuffer<Span>&)) {
  return [scan](Words& words) {
    for (const Span word : words.previous.span()) scan(words.text.bytes, word, words.spans);
  };
}

// `edit(editor, word)` may cut and put within the word, and at its start.
template <typename Edit>
SplitStep EditStep(Edit edit) {
  return [=](Words& words) {
    Editor& editor = words.editors.Start(words.text);
    for (const Span word : words.previous.span()) {
      const std::uint32_t begin = editor.PositionOf(word.begin);
      edit(editor, word, words);
      words.spans.Add({begin, editor.PositionOf(word.end)});
    }
    words.text = editor.Finish();
  };
}

enum class PrependScheme : std::uint8_t { kAlways, kFirst, kNever };

bool IsFirst(Span word, const Words& words) {
  return words.text.origins[word.begin].begin == words.first_origin;
}

SplitStep MetaspaceStep(const std::string& mark, PrependScheme prefix) {
  return EditStep([=](Editor& editor, Span word, const Words& words) {
    const std::string_view bytes = words.text.Part(word.begin, word.end).bytes;
    if ((prefix == PrependScheme::kAlways ||
         (prefix == PrependScheme::kFirst && IsFirst(word, words))) &&
        !bytes.starts_with(' ') && !bytes.starts_with(mark))
      editor.Replace(word.begin, word.begin, std::string_view(mark));
    for (std::size_t at = 0; (at = bytes.find(' ', at)) != bytes.npos; ++at)
      editor.Replace(word.begin + at, word.begin + at + 1, std::string_view(mark));
  });
}

void AddPrefixSpace(Editor& editor, Span word, const Words& words) {
  if (words.text.bytes[word.begin] != ' ') editor.Replace(word.begin, word.begin, U' ');
}

void AddDummyPrefix(Editor& editor, Span word, const Words& words) {
  if (IsFirst(word, words)) editor.Replace(word.begin, word.begin, U' ');
}

void MapToByteAlphabet(Editor& editor, Span word, const Words& words) {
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
  outputs_bytes_ = outputs_bytes_ && model_takes_bytes;
  if (outputs_bytes_) steps_.pop_back();
}

void PreTokenizer::Add(const JsonValue& description) {
  // DummyPrefix is our extension, for SentencePiece models that mark only the start of a text.
  const std::string_view type = description["type"].OneOf(
      {"Sequence", "BertPreTokenizer", "ByteLevel", "Metaspace", "Split", "Whitespace",
       "WhitespaceSplit", "Digits", "Punctuation", "CharDelimiterSplit", "DummyPrefix"});
  if (type == "Sequence") {
    for (const JsonValue& each : description["pretokenizers"].Items()) Add(each);
    return;
  }
  outputs_bytes_ = type == "ByteLevel";
  if (type == "ByteLevel") {
    if (description["add_prefix_space"].Bool()) steps_.push_back(EditStep(AddPrefixSpace));
    if (description["use_regex"].Bool(true)) steps_.push_back(ScanStep(ScanGpt2));
    steps_.push_back(EditStep(MapToByteAlphabet));
  } else if (type == "Metaspace") {
    const std::string mark = OneCharacter(description["replacement"]);
    const PrependScheme prefix =
        description["add_prefix_space"].Bool(true)
            ? description["prepend_scheme"].As<PrependScheme>({"always", "first", "never"})
            : PrependScheme::kNever;
    needs_origins_ |= prefix == PrependScheme::kFirst;
    steps_.push_back(MetaspaceStep(mark, prefix));
    if (description["split"].Bool(true)) steps_.push_back(SplitAtString(mark, Behavior::kWithNext));
  } else if (type == "DummyPrefix") {
    needs_origins_ = true;
    steps_.push_back(EditStep(AddDummyPrefix));
  } else if (type == "Digits") {
    const bool is_individual = description["individual_digits"].Bool();
    steps_.push_back(
        SplitAtProperty(kNumeric, is_individual ? Behavior::kIsolated : Behavior::kContiguous));
  } else if (type == "Punctuation") {
    steps_.push_back(SplitAtProperty(kBertPunctuation, BehaviorOf(description)));
  } else if (type == "CharDelimiterSplit") {
    steps_.push_back(SplitAtString(OneCharacter(description["delimiter"]), Behavior::kRemoved));
  } else if (type == "Split") {
    steps_.push_back(SplitAtPattern(description));
  } else if (type == "Whitespace") {
    steps_.push_back(WhitespaceStep());
  } else {
    steps_.push_back(ScanStep(type == "WhitespaceSplit" ? ScanWhitespace : ScanBert));
  }
}

void PreTokenizer::Split(Text text, Words& words) const {
  words.text = text;
  words.spans.Clear();
  words.spans.Add({0, static_cast<std::uint32_t>(text.size())});
  for (const SplitStep& step : steps_) {
    std::swap(words.spans, words.previous);
    words.spans.Clear();
    step(words);
  }
}

}  // namespace loadcombine::text

// Writes Han characters as pinyin syllables with tone numbers: docs/reference/tokenizers.md.
#include <absl/strings/numbers.h>

#include <deque>

#include "text/json_value.h"
#include "text/tokenizer/steps/normal_forms.h"
#include "text/tokenizer/steps/normalizers.h"

namespace loadcombine::text {
namespace {

// The trie leads from a character or a phrase to its syllables, each followed by a space.
constexpr const char* kPinyinTrie = "pinyin_trie";
constexpr const char* kPinyinSyllables = "pinyin_syllables";

constexpr std::size_t kHanBytes = 3;
constexpr std::size_t kMaxPhraseBytes = 64 * kHanBytes;

bool IsHan(char32_t point) { return point >= 0x4E00 && point <= 0x9FA5; }

std::size_t EndOfHan(std::string_view text, std::size_t at) {
  while (at < text.size() && IsHan(CharacterAt(text, at).point)) at += kHanBytes;
  return at;
}

// "lǜ" to "lv4".
std::string WithToneNumber(const JsonValue& entry, std::string_view marked) {
  constexpr std::u32string_view kToneMarks = U"\u0304\u0301\u030C\u0300";
  constexpr char32_t kDiaeresis = 0x308, kCircumflex = 0x302;
  const Properties properties;
  Cluster letters({});
  for (std::size_t at = 0; at < marked.size();) {
    const Character c = CharacterAt(marked, at);
    letters.Add(c.point, properties(c.point), at);
    at += c.bytes;
  }

  std::string syllable;
  char tone = '5';
  for (const Cluster::Item& item : letters.Finish()) {
    if (const std::size_t mark = kToneMarks.find(item.point); mark != kToneMarks.npos) {
      tone = static_cast<char>('1' + mark);
    } else if (item.point == kDiaeresis && syllable.ends_with('u')) {
      syllable.back() = 'v';
    } else if (item.point == kCircumflex && syllable.ends_with('e')) {
      syllable.replace(syllable.size() - 1, 1, "ê");
    } else if (item.point >= 'a' && item.point <= 'z') {
      syllable += static_cast<char>(item.point);
    } else {
      syllable.clear();
      break;
    }
  }
  if (syllable.empty()) entry.Reject("is not pinyin with tone marks");
  return syllable + tone + ' ';
}

class Pinyin {
 public:
  explicit Pinyin(const Bundle& bundle)
      : syllables_(bundle.Bytes(kPinyinSyllables)),
        trie_(bundle.GetTrie(kPinyinTrie, syllables_.size())) {
    if (FindInvalidUtf8(syllables_)) ThrowMalformed(kPinyinSyllables, " is not UTF-8");
  }

  Text operator()(Text text, Editors& editors) const {
    Editor& editor = editors.Start(text);
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t end = EndOfHan(text.bytes, at);
      if (end > at) Write(LookUp(text.bytes.substr(at, end - at)), text.bytes, at, editor);
      at = end > at ? end : at + CharacterAt(text.bytes, at).bytes;
    }
    return editor.Finish();
  }

 private:
  // Forward maximum matching: one syllable for each character, empty where none is known. As in
  // pypinyin, a run that ends inside a phrase is finished character by character.
  std::vector<std::string_view> LookUp(std::string_view run) const {
    std::vector<std::string_view> readings;
    std::size_t max_bytes = kMaxPhraseBytes;
    while (!run.empty()) {
      const Trie::Match match = Trie::LongestMatch(trie_.root(), run.substr(0, max_bytes));
      const std::size_t count = std::max<std::size_t>(match.bytes / kHanBytes, 1);
      if (count == 1 && run.size() <= max_bytes && Trie::Walk(trie_.root(), run))
        max_bytes = kHanBytes;
      std::string_view rest = match.bytes > 0 ? syllables_.substr(match.value) : "";
      if (!rest.empty() && IsContinuation(rest[0])) rest = {};
      for (std::size_t i = 0; i < count; ++i) {
        readings.push_back(rest.substr(0, rest.find(' ')));
        rest.remove_prefix(std::min(rest.size(), readings.back().size() + 1));
      }
      run.remove_prefix(count * kHanBytes);
    }
    return readings;
  }

  static void Write(const std::vector<std::string_view>& readings, std::string_view text,
                    std::size_t at, Editor& editor) {
    editor.Cut(at, at + readings.size() * kHanBytes);
    editor.Put(U' ', at);
    for (std::size_t i = 0; i < readings.size(); ++i, at += kHanBytes) {
      const std::string_view syllable = readings[i];
      if (syllable.empty()) {
        editor.Put(text.substr(at, kHanBytes), at);
      } else if (syllable.ends_with('3') && i + 1 < readings.size() &&
                 readings[i + 1].ends_with('3')) {
        editor.Put(Cat("<", syllable.substr(0, syllable.size() - 1), "2>"), at);
      } else {
        editor.Put(Cat("<", syllable, ">"), at);
      }
      editor.Put(U' ', at);
    }
  }

  std::string_view syllables_;
  Trie trie_;
};

Text RejectHan(Text text, Editors& /*editors*/) {
  if (HasHan(text.bytes)) {
    ThrowInvalid(
        "the text has Han characters, and there are no pinyin tables; `pip install pypinyin` "
        "and give its folder as the pinyin option, or choose to keep Han characters");
  }
  return text;
}

}  // namespace

void PutPinyinTables(std::string_view characters, std::string_view phrases, Bundle& bundle) {
  std::vector<Trie::Key> keys;
  std::string syllables;
  std::deque<std::string> han_keys;
  const auto add_key = [&](std::string_view text) {
    keys.push_back({text, static_cast<std::uint32_t>(syllables.size())});
  };
  WithContext("pinyin_dict.json", [&] {
    for (const auto& [number, entry] : JsonValue::Parse(characters, "this").Members()) {
      std::uint32_t point = 0;
      if (!absl::SimpleAtoi({number.data(), number.size()}, &point))
        entry.Reject("should have a code point as its key");
      if (!IsHan(point)) continue;
      AppendUtf8(point, han_keys.emplace_back());
      add_key(han_keys.back());
      syllables += WithToneNumber(entry, entry.String().substr(0, entry.String().find(',')));
    }
    if (keys.empty()) ThrowMalformed("it has no Han character");
  });
  WithContext("phrases_dict.json", [&] {
    const JsonValue table = JsonValue::Parse(phrases, "this");
    for (const auto& [phrase, entry] : table.Members()) {
      if (phrase.size() <= kHanBytes || EndOfHan(phrase, 0) < phrase.size()) continue;
      const std::vector<JsonValue> readings = entry.Items();
      if (phrase.size() > kMaxPhraseBytes || readings.size() * kHanBytes != phrase.size())
        entry.Reject("should have one list of readings for each of at most 64 characters");
      add_key(phrase);
      for (const JsonValue& reading : readings) {
        const std::vector<JsonValue> choices = reading.Items();
        syllables += WithToneNumber(reading, choices.empty() ? "" : choices[0].String());
      }
    }
    bundle.PutTrie(kPinyinTrie, std::move(keys));
  });
  bundle.PutBytes(kPinyinSyllables, syllables);
}

bool HasHan(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); at += CharacterAt(text, at).bytes) {
    if (IsHan(CharacterAt(text, at).point)) return true;
  }
  return false;
}

bool HasPinyinTables(const Bundle& bundle) { return bundle.Has(kPinyinTrie); }

TextStep PinyinStep(const Bundle& bundle) {
  return HasPinyinTables(bundle) ? TextStep(Pinyin(bundle)) : RejectHan;
}

}  // namespace loadcombine::text

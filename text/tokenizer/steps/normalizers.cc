#include "text/tokenizer/steps/normalizers.h"

#include <absl/strings/escaping.h>

#include "text/tokenizer/steps/byte_level.h"
#include "text/tokenizer/steps/character_map.h"
#include "text/tokenizer/steps/normal_forms.h"
#include "text/tokenizer/steps/pattern.h"

namespace loadcombine::text {
namespace {

void PutLowercase(Editor& editor, char32_t point, std::size_t origin) {
  const Lowercased lower = LowercaseOf(point);
  editor.Put(lower.point, origin);
  if (lower.has_dot) editor.Put(kCombiningDot, origin);
}

// Its four steps in one pass. Each member is the properties that a step acts on, or 0 if it is off.
class BertNormalizer {
 public:
  explicit BertNormalizer(const JsonValue& description) {
    const bool lowercase = description["lowercase"].Bool(true);
    if (description["clean_text"].Bool(true)) cleaned_ = kBertControl | kSpace;
    if (description["handle_chinese_chars"].Bool(true)) spaced_ = kBertIdeograph;
    if (description["strip_accents"].Bool(lowercase))
      accented_ = kNotNfd | kHasCombiningClass | kNonspacingMark;
    if (lowercase) lowered_ = kHasLowercase;
  }

  Text operator()(Text text, Editors& editors) const {
    const std::uint32_t any = cleaned_ | spaced_ | accented_ | lowered_;
    Editor& editor = editors.Start(text);
    Cluster cluster({});
    for (std::size_t at = 0; at < text.size();) {
      const Character c = CharacterAt(text.bytes, at);
      const std::uint32_t bits = properties_(c.point) & any;
      // No branch on the space alone, which would be mispredicted at every word.
      if ((c.point == ' ' ? 0 : bits) == 0) {
        at += c.bytes;
        continue;
      }
      const std::size_t begin = at;
      at += c.bytes;
      editor.Cut(begin, at);
      if ((bits & kBertControl) != 0) continue;
      if ((bits & kBertIdeograph) != 0) editor.Put(U' ', begin);
      if ((bits & kSpace) != 0) {
        editor.Put(U' ', begin);
      } else if ((bits & accented_) != 0) {
        cluster.Add(c.point, bits | (properties_(c.point) & kLateForNormalForms), begin);
        if ((bits & kBertIdeograph) == 0) at = AddMarks(text.bytes, at, cluster);
        editor.Cut(begin, at);
        for (const Cluster::Item& item : cluster.Finish()) {
          const std::uint32_t of_item = properties_(item.point);
          if ((of_item & kNonspacingMark) == 0) Put(editor, item.point, of_item, item.origin);
        }
      } else {
        Put(editor, c.point, bits, begin);
      }
      if ((bits & kBertIdeograph) != 0) editor.Put(U' ', begin);
    }
    return editor.Finish();
  }

 private:
  // Controls go first, and so do not keep marks from being reordered.
  std::size_t AddMarks(std::string_view text, std::size_t at, Cluster& cluster) const {
    for (Character c; at < text.size(); at += c.bytes) {
      c = CharacterAt(text, at);
      const std::uint32_t bits = properties_(c.point);
      if ((bits & cleaned_ & kBertControl) != 0) continue;
      if ((bits & accented_) == 0 || (bits & (cleaned_ | spaced_)) != 0) break;
      cluster.Add(c.point, bits, at);
    }
    return at;
  }

  void Put(Editor& editor, char32_t point, std::uint32_t bits, std::size_t origin) const {
    if ((bits & lowered_) != 0) return PutLowercase(editor, point, origin);
    editor.Put(point, origin);
  }

  Properties properties_;
  std::uint32_t cleaned_ = 0, spaced_ = 0, accented_ = 0, lowered_ = 0;
};

Text LowercaseEach(Text text, Editors& editors) {
  const Properties properties;
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    if ((properties(c.point) & kHasLowercase) == 0) return;
    editor.Cut(at, at + c.bytes);
    PutLowercase(editor, c.point, at);
  });
}

Text StripMarks(Text text, Editors& editors) {
  const Properties properties;
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    if ((properties(c.point) & kMark) != 0) editor.Cut(at, at + c.bytes);
  });
}

Text CleanForTranslation(Text text, Editors& editors) {
  constexpr std::u32string_view kSpaces =
      U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    if (kSpaces.find(c.point) != kSpaces.npos) {
      editor.Replace(at, at + c.bytes, U' ');
    } else if ((c.point > 0 && c.point < ' ') || c.point == 0x7F || c.point == 0x8F ||
               c.point == 0x9F) {
      editor.Cut(at, at + c.bytes);
    }
  });
}

Text SpellBytes(Text text, Editors& editors) {
  Editor& editor = editors.Start(text);
  for (std::size_t at = 0; at < text.size(); ++at)
    editor.Replace(at, at + 1, CharacterForByte(text.bytes[at]));
  return editor.Finish();
}

// The new text stands for the last character of the match.
Rewrite Replacer(const JsonValue& description) {
  return [pattern = Pattern(description["pattern"]),
          content = std::string(description["content"].String())](Text text, Editors& editors) {
    Editor& editor = editors.Start(text);
    pattern.ForEachMatch(text.bytes, [&](std::size_t begin, std::size_t end) {
      editor.Cut(begin, end);
      editor.Put(content, std::max<std::size_t>(end, 1) - 1);
    });
    return editor.Finish();
  };
}

Rewrite Prepender(std::string prefix) {
  return [prefix = std::move(prefix)](Text text, Editors& editors) {
    Editor& editor = editors.Start(text);
    editor.Replace(0, 0, std::string_view(prefix));
    return editor.Finish();
  };
}

Rewrite Mapper(const JsonValue& base64) {
  std::string stored;
  if (!absl::Base64Unescape(std::string(base64.String("")), &stored))
    base64.Reject("is not base64");
  if (stored.empty()) return [](Text text, Editors&) { return text; };
  return [map = std::make_shared<const CharacterMap>(stored)](Text text, Editors& editors) {
    return map->Apply(text, editors);
  };
}

void AddNormalizer(const JsonValue& description, std::vector<Rewrite>& steps) {
  const std::string_view type = description["type"].Among(
      {"Sequence", "BertNormalizer", "NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents",
       "Strip", "Replace", "Prepend", "Precompiled", "Nmt", "ByteLevel"});
  if (type == "Sequence") {
    for (const JsonValue& each : description["normalizers"].Items()) AddNormalizer(each, steps);
  } else if (type.starts_with("NF")) {
    const NormalForm form{.composes = type.ends_with('C'), .is_compatibility = type[2] == 'K'};
    steps.emplace_back([form](Text text, Editors& with) { return Normalize(text, form, with); });
  } else if (type == "Strip") {
    const bool left = description["strip_left"].Bool(), right = description["strip_right"].Bool();
    steps.emplace_back([=](Text text, Editors&) { return Stripped(text, left, right); });
  } else if (type == "BertNormalizer") {
    steps.emplace_back(BertNormalizer(description));
  } else if (type == "Replace") {
    steps.push_back(Replacer(description));
  } else if (type == "Prepend") {
    steps.push_back(Prepender(std::string(description["prepend"].String())));
  } else if (type == "Precompiled") {
    steps.push_back(Mapper(description["precompiled_charsmap"]));
  } else if (type == "Lowercase") {
    steps.emplace_back(LowercaseEach);
  } else if (type == "StripAccents") {
    steps.emplace_back(StripMarks);
  } else {
    steps.emplace_back(type == "Nmt" ? CleanForTranslation : SpellBytes);
  }
}

}  // namespace

Text Stripped(Text text, bool left, bool right) {
  const Properties properties;
  const std::size_t begin = left ? properties.Skip(text.bytes, 0, kSpace) : 0;
  const std::size_t end =
      right ? properties.SkipBack(text.bytes, text.size(), kSpace) : text.size();
  return text.Part(begin, std::max(begin, end));
}

std::vector<Rewrite> ParseNormalizer(const JsonValue& description) {
  std::vector<Rewrite> steps;
  if (!description.is_null()) AddNormalizer(description, steps);
  return steps;
}

}  // namespace loadcombine::text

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

// Does all four steps in one pass. Each mask has the properties that its step acts on, or is 0.
class BertNormalizer {
 public:
  explicit BertNormalizer(const JsonValue& description) {
    const bool lowercase = description["lowercase"].Bool(true);
    if (description["clean_text"].Bool(true)) clean_mask_ = kBertControl | kSpace;
    if (description["handle_chinese_chars"].Bool(true)) cjk_mask_ = kBertIdeograph;
    if (description["strip_accents"].Bool(lowercase))
      accent_mask_ = kNotNfd | kHasCombiningClass | kNonspacingMark;
    if (lowercase) case_mask_ = kHasLowercase;
  }

  Text operator()(Text text, Editors& editors) const {
    const std::uint32_t any = clean_mask_ | cjk_mask_ | accent_mask_ | case_mask_;
    Editor& editor = editors.Start(text);
    Cluster cluster({});
    for (std::size_t at = 0; at < text.size();) {
      const Character c = CharacterAt(text.bytes, at);
      const std::uint32_t bits = properties_(c.point) & any;
      // A separate branch for the space would be mispredicted at every word.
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
      } else if ((bits & accent_mask_) != 0) {
        cluster.Add(c.point, bits | (properties_(c.point) & kAfterUnicode9), begin);
        if ((bits & kBertIdeograph) == 0) at = AddMarks(text.bytes, at, cluster);
        editor.Cut(begin, at);
        for (const Cluster::Item& item : cluster.Finish()) {
          const std::uint32_t item_bits = properties_(item.point);
          if ((item_bits & kNonspacingMark) == 0) Put(editor, item.point, item_bits, item.origin);
        }
      } else {
        Put(editor, c.point, bits, begin);
      }
      if ((bits & kBertIdeograph) != 0) editor.Put(U' ', begin);
    }
    return editor.Finish();
  }

 private:
  // BERT removes controls first, so they do not interrupt a sequence of marks.
  std::size_t AddMarks(std::string_view text, std::size_t at, Cluster& cluster) const {
    for (Character c; at < text.size(); at += c.bytes) {
      c = CharacterAt(text, at);
      const std::uint32_t bits = properties_(c.point);
      if ((bits & clean_mask_ & kBertControl) != 0) continue;
      if ((bits & accent_mask_) == 0 || (bits & (clean_mask_ | cjk_mask_)) != 0) break;
      cluster.Add(c.point, bits, at);
    }
    return at;
  }

  void Put(Editor& editor, char32_t point, std::uint32_t bits, std::size_t origin) const {
    if ((bits & case_mask_) != 0) return PutLowercase(editor, point, origin);
    editor.Put(point, origin);
  }

  Properties properties_;
  std::uint32_t clean_mask_ = 0, cjk_mask_ = 0, accent_mask_ = 0, case_mask_ = 0;
};

Text LowercaseEach(Text text, Editors& editors) {
  const Properties properties;
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    if ((properties(c.point) & kHasLowercase) == 0) return;
    editor.Cut(at, at + c.bytes);
    PutLowercase(editor, c.point, at);
  });
}

Text StripAccents(Text text, Editors& editors) {
  const Properties properties;
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    if ((properties(c.point) & kMark) != 0) editor.Cut(at, at + c.bytes);
  });
}

Text NormalizeNmt(Text text, Editors& editors) {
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

Text NormalizeByteLevel(Text text, Editors& editors) {
  Editor& editor = editors.Start(text);
  for (std::size_t at = 0; at < text.size(); ++at)
    editor.Replace(at, at + 1, CharacterForByte(text.bytes[at]));
  return editor.Finish();
}

// As in `tokenizers`, the replacement takes the origin of the match's last character.
TextStep ReplaceNormalizer(const JsonValue& description) {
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

TextStep PrependNormalizer(std::string prefix) {
  return [prefix = std::move(prefix)](Text text, Editors& editors) {
    Editor& editor = editors.Start(text);
    editor.Replace(0, 0, std::string_view(prefix));
    return editor.Finish();
  };
}

TextStep PrecompiledNormalizer(const JsonValue& base64) {
  std::string stored;
  if (!absl::Base64Unescape(std::string(base64.String("")), &stored))
    base64.Reject("is not base64");
  if (stored.empty()) return [](Text text, Editors&) { return text; };
  return [map = std::make_shared<const CharacterMap>(stored)](Text text, Editors& editors) {
    return map->Apply(text, editors);
  };
}

void AddNormalizer(const JsonValue& description, std::vector<TextStep>& steps) {
  const std::string_view type = description["type"].OneOf(
      {"Sequence", "BertNormalizer", "NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents",
       "Strip", "Replace", "Prepend", "Precompiled", "Nmt", "ByteLevel"});
  if (type == "Sequence") {
    for (const JsonValue& each : description["normalizers"].Items()) AddNormalizer(each, steps);
  } else if (type.starts_with("NF")) {
    const NormalForm form{.composes = type.ends_with('C'), .is_compatibility = type[2] == 'K'};
    steps.emplace_back([form](Text text, Editors& with) { return Normalize(text, form, with); });
  } else if (type == "Strip") {
    const bool left = description["strip_left"].Bool(), right = description["strip_right"].Bool();
    steps.emplace_back([=](Text text, Editors&) { return Strip(text, left, right); });
  } else if (type == "BertNormalizer") {
    steps.emplace_back(BertNormalizer(description));
  } else if (type == "Replace") {
    steps.push_back(ReplaceNormalizer(description));
  } else if (type == "Prepend") {
    steps.push_back(PrependNormalizer(std::string(description["prepend"].String())));
  } else if (type == "Precompiled") {
    steps.push_back(PrecompiledNormalizer(description["precompiled_charsmap"]));
  } else if (type == "Lowercase") {
    steps.emplace_back(LowercaseEach);
  } else if (type == "StripAccents") {
    steps.emplace_back(StripAccents);
  } else {
    steps.emplace_back(type == "Nmt" ? NormalizeNmt : NormalizeByteLevel);
  }
}

}  // namespace

Text Strip(Text text, bool left, bool right) {
  const Properties properties;
  const std::size_t begin = left ? properties.Skip(text.bytes, 0, kSpace) : 0;
  const std::size_t end =
      right ? properties.SkipBack(text.bytes, text.size(), kSpace) : text.size();
  return text.Part(begin, std::max(begin, end));
}

std::vector<TextStep> ParseNormalizer(const JsonValue& description) {
  std::vector<TextStep> steps;
  if (!description.is_null()) AddNormalizer(description, steps);
  return steps;
}

}  // namespace loadcombine::text

// The "normalizer" of a tokenizer.json, and the steps that come before it: cleaning and pinyin.
#pragma once

#include "loadcombine/tokenizer/tokenizer.h"
#include "text/bundle.h"
#include "text/json_value.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

// Empty for null.
std::vector<TextStep> ParseNormalizer(const JsonValue& description);

// Removes white space from the chosen ends.
Text Strip(Text text, bool left = true, bool right = true);

std::string_view NameOf(Cleaning mode);

// The steps of one of OpenCLIP's cleaning modes: docs/reference/tokenizers.md.
std::vector<TextStep> CleaningSteps(Cleaning mode);

// Turns the content of pypinyin's pinyin_dict.json and phrases_dict.json into two records.
void PutPinyinTables(std::string_view characters, std::string_view phrases, Bundle& bundle);
bool HasPinyinTables(const Bundle& bundle);

bool HasHan(std::string_view text);

// Borrows the tables. Without them, the step throws for any text with Han characters.
TextStep PinyinStep(const Bundle& bundle);

}  // namespace loadcombine::text

// Writes Han characters as pinyin syllables with tone numbers: docs/conditioner.md.
#pragma once

#include "text/bundle.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

// Turns the content of pypinyin's pinyin_dict.json and phrases_dict.json into two records.
void PutPinyinTables(std::string_view characters, std::string_view phrases, Bundle& bundle);
bool HasPinyinTables(const Bundle& bundle);

bool HasHan(std::string_view text);

// Borrows the tables. Without them, the step refuses any text that would need them.
Rewrite PinyinStep(const Bundle& bundle);

}  // namespace loadcombine::text

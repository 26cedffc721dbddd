// The content of a vocabulary file, for callers that have read it already.
#pragma once

#include "loadcombine/convert/vocab_file.h"

namespace loadcombine {

// As ReadVocabFile. Unless `must_be_json`, what is no JSON object is lines.
absl::StatusOr<Vocab> ParseVocabText(std::string_view text, bool must_be_json,
                                     const Limits& limits = {});

}  // namespace loadcombine

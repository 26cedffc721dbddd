// The content of a vocabulary file, for callers that have read it already.
#pragma once

#include "loadcombine/convert/vocab_file.h"

namespace loadcombine {

// As ReadVocabFile. Unless `must_be_json`, text that is not a JSON object has a token on each line.
absl::StatusOr<Vocab> ParseVocabText(std::string_view text, bool must_be_json,
                                     const Limits& limits = {});

}  // namespace loadcombine

// Reads the vocabulary files that tokenizers ship.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>

#include "loadcombine/core/limits.h"
#include "loadcombine/vocab/vocab.h"

namespace loadcombine {

// A JSON object from tokens to ids, or UTF-8 text with the token for id n on line n + 1. A blank
// line is the empty token. The result is byte-exact. Of a token that is there twice the last id
// stays, as in Hugging Face's readers, and the others are in dropped(). InvalidArgument for a file
// that is neither.
absl::StatusOr<Vocab> ReadVocabFile(const std::filesystem::path& path, const Limits& limits = {});

}  // namespace loadcombine

// What an indexed file adds to a record, as a protobuf message: docs/indexed-format.md.
#pragma once

#include <absl/status/statusor.h>

#include "loadcombine/serialize/record.h"

namespace loadcombine {

struct Note {
  std::optional<std::string> name;
  std::vector<std::uint64_t> block_sums;
  // For a vocabulary only, whose header does not give its size.
  std::optional<VocabMode> vocab_mode;
  std::optional<std::uint64_t> vocab_bytes;
  // In the first record only.
  std::optional<std::uint64_t> record_count;
  Metadata metadata;
};

// The size does not depend on the values of the sums or the count, so a writer can fill them in
// later.
std::string EncodeNote(const Note& note);

// Unimplemented for a later version of the format.
absl::StatusOr<Note> ParseNote(std::string_view message);

}  // namespace loadcombine

// Describes the parts of a file that a reader or an archive has left out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convert/archive/archive_reader.h"
#include "loadcombine/serialize/model.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine {

// Of a checkpoint that is one shard. Verify names the others even where they are harmless.
inline constexpr std::string_view kOneOfSeveralShards =
    "this is one shard of several; name their folder or their index to read all";

inline constexpr std::string_view kOneOfSeveralRanks =
    "this is one rank's shard of a distributed checkpoint, and its tensors may be only slices of "
    "the model's";

inline constexpr const char* kAnotherEntryChosen = "another entry was chosen";

inline Omission OmittedRanks() {
  return {"what other ranks saved", std::string(kOneOfSeveralRanks)};
}

// Named "the range of 14 bytes at offset 96".
Omission OmittedBytes(const ByteRange& range, std::string reason);

// The bytes of a file that belong to no member of the archive in it, by a reader at its end.
std::vector<Omission> OmittedFromArchive(const ArchiveReader& reader);

// One warning for each file and reason, which names all that is not harmless. Their number and
// length are bounded; what is beyond is counted.
std::vector<std::string> WarningsAbout(std::span<const Omission> omitted);

}  // namespace loadcombine

// What the end of a file's name says of it. Formats themselves are told by content.
#pragma once

#include <filesystem>

namespace loadcombine {

inline constexpr const char* kIndexSuffix = ".index.json";  // Of an index of shards.

bool HasCheckpointName(const std::filesystem::path& path);

// True for an archive, a program, or a format that is found among models but is never written.
bool HasOtherFormatName(const std::filesystem::path& path);

}  // namespace loadcombine

// Reads from a model's program what its parameter file holds. Paddle is not needed.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <vector>

#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/serialize/record.h"

namespace loadcombine {

inline constexpr std::size_t kMaxProgramBytes = (std::size_t{1} << 31) - 1;  // Protobuf's own.

// The persistable variables of a protobuf program (__model__, .pdmodel) or a Paddle 3 JSON program,
// told apart by content. They come sorted by name, which is the order of their records.
absl::StatusOr<std::vector<RecordSpec>> ParseProgram(std::string_view bytes);

absl::StatusOr<std::vector<RecordSpec>> ReadProgram(const std::filesystem::path& path,
                                                    const FileTree& files = LocalFiles());

}  // namespace loadcombine

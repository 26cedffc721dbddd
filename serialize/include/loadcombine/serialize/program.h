// Reads from a model's program what its parameter file holds. Paddle is not needed.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>
#include <vector>

#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/serialize/record.h"

namespace loadcombine {

// The persistable variables of a protobuf program (__model__, .pdmodel) or a Paddle 3 JSON program,
// told apart by content. They come sorted by name, which is the order of their records.
// InvalidArgument for anything else, and Unimplemented for JSON in a build without simdjson.
absl::StatusOr<std::vector<RecordSpec>> ParseProgram(std::string_view bytes,
                                                     const Limits& limits = {});

// The same from a file. Errors name it.
absl::StatusOr<std::vector<RecordSpec>> ReadProgram(const std::filesystem::path& path,
                                                    const FileTree& files = LocalFiles(),
                                                    const Limits& limits = {});

}  // namespace loadcombine

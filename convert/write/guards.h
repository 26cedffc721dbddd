// What a write must not destroy. Convert and SaveAnyFormat ask here before they open the file, and
// every other writer of checkpoints, tokenizers and taggers goes through one of those.
#pragma once

#include "convert/formats/format.h"
#include "loadcombine/convert/convert.h"

namespace loadcombine {

// Fails, or returns warnings, as the table in docs/guides/converting.md says. `input` is what the
// new file is made from. Errors and warnings name the path.
absl::StatusOr<std::vector<std::string>> GuardOutput(const std::filesystem::path& path,
                                                     const Model& input = {},
                                                     const ConvertOptions& options = {});

// The same for a file of this format, whatever its suffix.
absl::StatusOr<std::vector<std::string>> GuardOutputAs(const Format& format,
                                                       const std::filesystem::path& path,
                                                       const Model& input = {},
                                                       const ConvertOptions& options = {});

// For a plain file whose records have these names.
std::optional<std::string> LostOrderWarning(std::span<const std::optional<std::string>> names);

}  // namespace loadcombine

// For the front ends, in which an export is one form of `convert`.
#pragma once

#include "loadcombine/tagger/export.h"

namespace loadcombine {

// False for a plain conversion.
bool AsksForExport(const TaggerExportOptions& options);

// Refuses an `out` that is one of the export's inputs, since those cannot be made from it again.
absl::Status CheckExportOutput(const std::filesystem::path& source,
                               const TaggerExportOptions& options,
                               const std::filesystem::path& out);

// A pack is no model by itself. For one, this gives an error that says how to export it.
absl::Status CheckIsNoPack(const std::filesystem::path& path, const Limits& limits = {});

}  // namespace loadcombine

// Gathers a trained slovnet model, its embeddings and its vocabularies into one model.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "loadcombine/serialize/model.h"

namespace loadcombine {

struct TaggerExportOptions {
  // The navec pack. A state dict that holds the embeddings can do without it.
  std::optional<std::filesystem::path> navec;

  // The remaining options supply what a state dict lacks.

  // "shape", "tag" or "rel", and without a navec pack "word": files with the item for id n on line
  // n + 1, which may be gzipped.
  std::map<std::string, std::filesystem::path> vocabs;
  std::optional<double> eps;            // The batch norms' epsilon. By default 1e-5.
  std::optional<int> padding;           // Only checked: it must keep a sentence's length.
  std::optional<std::string> navec_id;  // Checked against the navec pack's, if there is one.
  OpenOptions opening;                  // Its limits also apply to packs.
};

// `source` is a slovnet pack or a state dict. The result is in memory, has been checked as by
// Tagger::Load, and is for Convert to write as an indexed file. InvalidArgument if the parts do not
// fit together, or one is missing.
absl::StatusOr<Model> ExportTagger(const std::filesystem::path& source,
                                   const TaggerExportOptions& options);

}  // namespace loadcombine

// Copies a model's records into a new file, casting floats and adding vocabularies on the way.
#pragma once

#include "loadcombine/convert/convert.h"
#include "serialize/io/byte_sink.h"

namespace loadcombine {

// The last step of Convert. For safetensors, the model has a ready index in the writer's order.
absl::StatusOr<Converted> Rewrite(const Model& model, const std::filesystem::path& path,
                                  const ConvertOptions& options);

// The same, where `path` only gives the format and the name for errors.
absl::StatusOr<Converted> RewriteInto(ByteSink& sink, const Model& model,
                                      const std::filesystem::path& path,
                                      const ConvertOptions& options);

}  // namespace loadcombine

// Copies a model's records into a new file, casting floats and adding vocabularies on the way.
#pragma once

#include "loadcombine/convert/convert.h"
#include "serialize/io/byte_sink.h"

namespace loadcombine {

// Whether `options` cast the floating tensor with this key, and the dtype that a record then has.
bool IsCast(const std::string& key, const ConvertOptions& options);
DataType WrittenDtype(const std::string& key, DataType stored, const ConvertOptions& options);

// The last step of Convert, which completes `converted`. The model's warnings are the first that it
// gives. For a format that lists its records first, the model must be able to seek.
absl::StatusOr<Converted> Rewrite(const Model& model, const std::filesystem::path& path,
                                  const ConvertOptions& options, Converted converted);

// The same with no options, where `path` only gives the format and the name for errors.
absl::Status RewriteInto(ByteSink& sink, const Model& model, const std::filesystem::path& path);

}  // namespace loadcombine

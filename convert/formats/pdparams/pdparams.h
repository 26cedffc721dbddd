// What paddle.save writes, and any other pickle of NumPy arrays.
#pragma once

#include "convert/formats/format.h"

namespace loadcombine {

// The key of the map from layer names to variable names.
inline constexpr std::string_view kVariableTableKey = "StructuredToParameterName@@";

absl::StatusOr<Checkpoint> ReadPdparams(const InputFile& input, const OpenOptions& options);
absl::StatusOr<std::unique_ptr<FormatWriter>> WritePdparams(ByteSink& sink,
                                                            const WriteRequest& request);

}  // namespace loadcombine

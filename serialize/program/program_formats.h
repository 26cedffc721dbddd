// The readers behind ParseProgram. Each returns persistable variables in the order declared.
#pragma once

#include "loadcombine/serialize/program.h"

namespace loadcombine {

absl::StatusOr<std::vector<RecordSpec>> ParseProtobufProgram(std::string_view bytes,
                                                             const Limits& limits);
// `spare` bytes after the text may be read.
absl::StatusOr<std::vector<RecordSpec>> ParseJsonProgram(std::string_view text, std::size_t spare,
                                                         const Limits& limits);

// True for valid JSON that is not a Paddle program.
bool IsUnrelatedJson(std::string_view text);
bool HoldsUnrelatedJson(ByteSource& source, const Limits& limits);

}  // namespace loadcombine

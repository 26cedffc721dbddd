// The readers behind ParseProgram. Each returns persistable variables in the order declared.
#pragma once

#include "loadcombine/serialize/program.h"

namespace loadcombine {

absl::StatusOr<std::vector<RecordSpec>> ParseProtobufProgram(std::string_view bytes);
absl::StatusOr<std::vector<RecordSpec>> ParseJsonProgram(std::string_view text);

// True for valid JSON that is not a Paddle program.
bool IsUnrelatedJson(std::string_view text);
bool HoldsUnrelatedJson(ByteSource& source);

}  // namespace loadcombine

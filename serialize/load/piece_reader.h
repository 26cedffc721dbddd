// Reads the pieces of one chunk, by cutting them into runs.
#pragma once

#include <absl/functional/function_ref.h>

#include "serialize/load/plan.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {

// Writes the bytes of each piece to where `destination` says.
absl::Status ReadPieces(RunReader& reader, std::span<const Piece> pieces,
                        absl::FunctionRef<std::byte*(const Piece&)> destination);

}  // namespace loadcombine

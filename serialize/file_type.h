// Recognises files by their first bytes, and words what to do with the ones that are not records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// How much of a file the functions below want to see.
inline constexpr std::size_t kHeadBytes = 512;

enum class ProgramFormat : std::uint8_t { kProtobuf, kJson };

// The kind of model program that starts so, if any.
std::optional<ProgramFormat> ProgramFormatOf(std::string_view head);

// False also for a source that cannot be read.
bool StartsLikeProgram(ByteSource& source);

// True for the start of any JSON object.
bool IsJsonObject(std::string_view head);

enum class Packing : std::uint8_t { kGzip, kTar, kZip };

// Nothing for a source that is not packed. A stream loses no byte. Errors name the source.
absl::StatusOr<std::optional<Packing>> PackingOf(ByteSource& source);

// For what a failed download leaves in place of any file: a Git LFS pointer or an error page.
std::optional<std::string> DiagnoseStandIn(std::string_view head);

// For example "this is a gzip file; unpack it first". Nothing if `head` is not recognised. A
// vocabulary can start with any bytes, so ask only after a file has failed to parse.
std::optional<std::string> DiagnoseForeignFile(std::string_view head);

}  // namespace loadcombine

// The one place that works out from a bad file's content what happened to it, and says what to do.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

inline constexpr std::string_view kWhyEmpty =
    "a download or a save may have failed, or a buffer was passed as a C string, which ends at its "
    "first zero byte";

// A block cipher adds at most this much.
inline constexpr std::size_t kMaxPaddingBytes = 16;

// For what a failed download leaves in place of any file: a Git LFS pointer or an error page.
std::optional<std::string> DiagnoseStandIn(std::string_view head);

// For example "this is a gzip file; unpack it first". Nothing if `head` is not recognised. A
// vocabulary can start with any bytes, so ask only after a file has failed to parse.
std::optional<std::string> DiagnoseForeignFile(std::string_view head);

// The same where a program was wanted.
std::string DiagnoseNoProgram(std::string_view head);

// For bytes that end as a block cipher pads them.
std::optional<std::string> DiagnosePadding(std::string_view bytes);

// Where records were wanted, and the first is bad.
std::optional<std::string> DiagnoseNoRecords(std::string_view head);

// What is known of a file that has records, once they have failed to parse.
struct Symptoms {
  std::string_view head;
  std::string_view tail;  // All that follows the good records, if it is short enough to be padding.
  bool ends_early = false;
};

// A likely cause, to follow the error. Reads up to a few MiB of a source that can seek.
std::optional<std::string> DiagnoseDamage(ByteSource& source, const Symptoms& symptoms);

}  // namespace loadcombine

// JSON programs in a build without simdjson, which the kernels do not need.
#include "core/status.h"
#include "serialize/program/program_formats.h"

namespace loadcombine {

// Any JSON is assumed to be a program, so that no model loads unchecked beside one.
bool IsUnrelatedJson(std::string_view) { return false; }

absl::StatusOr<std::vector<RecordSpec>> ParseJsonProgram(std::string_view, std::size_t,
                                                         const Limits&) {
  return Unsupported(
      "no JSON program can be read, as this loadcombine was built without simdjson; install that "
      "and build again, or turn off OpenOptions::find_program");
}

}  // namespace loadcombine

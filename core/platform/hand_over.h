// The platform seam's way to let another program finish a command.
#pragma once

#include <absl/status/status.h>

#include <span>
#include <string>

namespace loadcombine {

// Runs the program `name` in place of this process, with its streams, and with `words` as the
// arguments. It is looked for beside this program, which was started as `started_as`, and then on
// the PATH. Returns only a failure, of ErrorKind::kMissing if there is no such program.
absl::Status HandOver(const std::string& name, const std::string& started_as,
                      std::span<const std::string> words);

}  // namespace loadcombine

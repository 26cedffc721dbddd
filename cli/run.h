// The whole command as one call, which the native program and `python -m loadcombine` share.
#pragma once

#include <string>
#include <vector>

namespace loadcombine::cli {

// Parses `command_line`, whose first word is the program's name, runs it on the standard streams,
// and returns the exit status.
int RunCommand(const std::vector<std::string>& command_line);

}  // namespace loadcombine::cli

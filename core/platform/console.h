// The platform seam's arguments and standard streams, which only the command needs. All text is
// UTF-8, whatever the system's own encoding.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace loadcombine {

// The words that this process was started with, given the arguments of main.
std::vector<std::string> CommandLineOf(int argc, char** argv);

// Call once, before any output. std::cout and std::cerr then pass bytes unchanged to a file or a
// pipe, and show UTF-8 on a terminal. A write past `ulimit -f` gives an error, as a full disk does.
void PrepareStandardStreams();

bool IsStandardErrorATerminal();

// Waits for standard input, and reads what has arrived. Returns 0 only at its end. `out` has room
// for at least 64 bytes.
absl::StatusOr<std::size_t> ReadAvailableInput(std::span<char> out);

}  // namespace loadcombine

#include "core/platform/console.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "core/status.h"

namespace loadcombine {

std::vector<std::string> CommandLineOf(int argc, char** argv) { return {argv, argv + argc}; }

void PrepareStandardStreams() { std::signal(SIGXFSZ, SIG_IGN); }

bool IsStandardErrorATerminal() { return isatty(STDERR_FILENO) != 0; }

absl::StatusOr<std::size_t> ReadAvailableInput(std::span<char> out) {
  while (true) {
    const ssize_t count = read(STDIN_FILENO, out.data(), out.size());
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) return SystemError(errno, "cannot read standard input");
  }
}

}  // namespace loadcombine

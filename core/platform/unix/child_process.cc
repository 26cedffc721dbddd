#include "core/platform/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <vector>

#include "core/interruption.h"
#include "core/platform/file_descriptor.h"
#include "core/status.h"

// NOLINTNEXTLINE(readability-redundant-declaration): POSIX has no header for it.
extern "C" char** environ;

namespace loadcombine {
namespace {

constexpr const char* kCannotStart = "cannot start a process";

// Linux has a name for the running program. Elsewhere it is looked up as the shell did.
absl::StatusOr<pid_t> SpawnThisProgram(std::span<const std::string> words, int output) {
  constexpr const char* kSelf = "/proc/self/exe";
  std::vector<char*> argv;
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  int error = posix_spawn_file_actions_init(&actions);
  if (error != 0) return SystemError(error, kCannotStart);
  pid_t child = 0;
  error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  if (error == 0) {
    const char* program = access(kSelf, X_OK) == 0 ? kSelf : words.front().c_str();
    error = posix_spawnp(&child, program, &actions, nullptr, argv.data(), environ);
  }
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError(error, kCannotStart);
  return child;
}

absl::StatusOr<std::string> ReadUntilClosed(const FileDescriptor& pipe) {
  constexpr int kPollMilliseconds = 50;
  std::string text;
  std::array<char, 4096> block{};
  while (true) {
    LC_RETURN_IF_ERROR(CheckInterruptionAfterSignal());
    pollfd wait{pipe.get(), POLLIN, 0};
    const int ready = poll(&wait, 1, kPollMilliseconds);
    if (ready == 0) continue;

    const ssize_t got = ready < 0 ? -1 : read(pipe.get(), block.data(), block.size());
    if (got == 0) return text;
    if (got > 0) {
      text.append(block.data(), static_cast<std::size_t>(got));
    } else if (errno != EINTR) {
      return SystemError(errno, "cannot read from a process");
    }
  }
}

}  // namespace

absl::StatusOr<ProcessResult> RunThisProgram(std::span<const std::string> words) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return SystemError(errno, kCannotStart);
  const FileDescriptor reading(ends[0]);
  FileDescriptor writing(ends[1]);
  fcntl(reading.get(), F_SETFD, FD_CLOEXEC);
  LC_ASSIGN_OR_RETURN(const pid_t child, SpawnThisProgram(words, writing.get()));
  writing.Close().IgnoreError();

  absl::StatusOr<std::string> output = WithoutExceptions([&] { return ReadUntilClosed(reading); });
  if (!output.ok()) kill(child, SIGKILL);
  int state = 0;  // Stays 0 if SIGCHLD is ignored, since no state is kept then.
  while (waitpid(child, &state, 0) < 0 && errno == EINTR) continue;

  if (!output.ok()) return output.status();
  return ProcessResult{.output = *std::move(output),
                       .exit_status = WIFEXITED(state) ? WEXITSTATUS(state) : 0,
                       .signal = WIFSIGNALED(state) ? WTERMSIG(state) : 0};
}

}  // namespace loadcombine

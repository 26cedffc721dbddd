// Windows cannot replace a process. This one waits for the program, and ends as that did.
#include "core/platform/hand_over.h"

#include <absl/strings/str_split.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <vector>

#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/platform/windows/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

// Unlike the system's own search, this leaves out the working folder.
std::optional<std::filesystem::path> FindProgram(const std::string& name) {
  std::vector<std::string> folders =
      absl::StrSplit(FindEnvironmentVariable("PATH").value_or(""), kPathListSeparator);
  folders.insert(folders.begin(), StringOf(PathOfThisProgram().parent_path()));
  for (const std::filesystem::path folder : folders) {
    const std::filesystem::path file = folder / (name + ".exe");
    if (IsAbsolutePath(file) && InfoOfPath(file, "").ok()) return AbsolutePath(file);
  }
  return std::nullopt;
}

}  // namespace

absl::Status HandOver(const std::string& name, const std::string& /*started_as*/,
                      std::span<const std::string> words) {
  const std::string action = Cat("cannot start ", name);
  const std::optional<std::filesystem::path> program = FindProgram(name);
  if (!program) return SystemError(ENOENT, action);
  std::vector<std::string> line = {Utf8From(program->native())};
  line.insert(line.end(), words.begin(), words.end());
  LC_ASSIGN_OR_RETURN(const Handle child, StartProgram(*program, line, nullptr, action));

  // Ctrl-C reaches the program too. If this process is killed, the job's end takes the program.
  SetConsoleCtrlHandler([](DWORD) -> BOOL { return TRUE; }, TRUE);
  const Handle job(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(job.get(), child.get());
  std::exit(ExitStatusOf(child));
}

}  // namespace loadcombine

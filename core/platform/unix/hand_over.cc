#include "core/platform/hand_over.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <vector>

#include "core/status.h"

namespace loadcombine {
namespace {

// Linux has a name for the running program. Elsewhere a bare name was found on the PATH, which is
// searched next anyway.
std::filesystem::path FolderOfThisProgram(const std::filesystem::path& started_as) {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  return (error ? started_as : self).parent_path();
}

}  // namespace

absl::Status HandOver(const std::string& name, const std::string& started_as,
                      std::span<const std::string> words) {
  const std::filesystem::path beside = FolderOfThisProgram(started_as) / name;
  const char* const program = access(beside.c_str(), X_OK) == 0 ? beside.c_str() : name.c_str();

  std::vector<char*> argv = {const_cast<char*>(program)};
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  execvp(program, argv.data());
  const int error = errno;
  return SystemError(error, Cat("cannot start ", name));
}

}  // namespace loadcombine

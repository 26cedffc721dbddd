// How paths are spelled. Every name is ordinary, and the standard library does the rest.
#include <system_error>

#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine {

namespace fs = std::filesystem;

bool IsAbsolutePath(const fs::path& path) { return path.is_absolute(); }

fs::path AbsolutePath(const fs::path& path) { return fs::absolute(path); }

fs::path NormalAbsolutePath(const fs::path& path) { return fs::absolute(path).lexically_normal(); }

absl::StatusOr<fs::path> CanonicalPath(const fs::path& path, std::string_view action) {
  std::error_code error;
  fs::path canonical = fs::canonical(path, error);
  if (error) return SystemError(error.value(), action);
  return canonical;
}

bool HasOnlyOrdinaryNames(const fs::path&) { return true; }

bool IsSameFile(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

std::string HomeFolder() { return FindEnvironmentVariable("HOME").value_or(""); }

}  // namespace loadcombine

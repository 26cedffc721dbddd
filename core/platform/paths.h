// The platform seam's paths as text. A string converts to a path implicitly, and a path to a string
// by StringOf alone: native() is wide on Windows, and string() there has backslashes.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>

namespace loadcombine {

// Whether any bytes can be a path. Where not, making one from invalid UTF-8 throws.
inline constexpr bool kPathsAreBytes = std::is_same_v<std::filesystem::path::value_type, char>;

// Between the paths in a variable such as PATH.
inline constexpr char kPathListSeparator =
    std::filesystem::path::preferred_separator == '/' ? ':' : ';';

inline const std::string& StringOfNativePath(const std::string& native) { return native; }
std::string StringOfNativePath(const std::wstring& native);

// The path with "/" between its names, as URLs, archives and hub names have it. On POSIX this is a
// reference to the path's own bytes. On Windows it is a new string in UTF-8, so keep no view of it.
inline decltype(auto) StringOf(const std::filesystem::path& path) {
  return StringOfNativePath(path.native());
}

// Whether the path means the same from any working folder.
bool IsAbsolutePath(const std::filesystem::path& path);

// As std::filesystem::absolute, which with mingw-w64 loses the server of \\server\share.
std::filesystem::path AbsolutePath(const std::filesystem::path& path);

// The same, with "." and ".." taken out by their spelling alone.
std::filesystem::path NormalAbsolutePath(const std::filesystem::path& path);

// An absolute path to an existing file, with every link followed. An error starts with `action`.
absl::StatusOr<std::filesystem::path> CanonicalPath(const std::filesystem::path& path,
                                                    std::string_view action);

// False if the system takes one of the names in `path` for something else than an entry of its
// folder. Windows does so with "C:x", "x:stream", "NUL", and "x." or ".. ", whose ends it drops.
bool HasOnlyOrdinaryNames(const std::filesystem::path& path);

// Whether both lead to the same file or folder. False if either cannot be examined.
bool IsSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

// What "~" stands for, or "" if the environment does not say.
std::string HomeFolder();

}  // namespace loadcombine

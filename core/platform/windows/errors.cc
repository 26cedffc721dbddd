// Windows' error codes as statuses.
#include <array>
#include <cerrno>

#include "core/platform/windows/back_end.h"
#include "core/status.h"

namespace loadcombine {

int ErrnoOf(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:  // As for a hub name with a colon.
    case ERROR_BAD_PATHNAME:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_DELETE_PENDING:
      return ENOENT;
    case ERROR_DIRECTORY:
      return ENOTDIR;
    case ERROR_FILENAME_EXCED_RANGE:
      return ENAMETOOLONG;
    case ERROR_CANT_RESOLVE_FILENAME:
      return ELOOP;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
      return EACCES;
    case ERROR_WRITE_PROTECT:
      return EROFS;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
      return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
      return ENOMEM;
    case ERROR_TOO_MANY_OPEN_FILES:
      return EMFILE;
    case ERROR_INVALID_HANDLE:
      return EBADF;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
      return EPIPE;
    default:
      return 0;
  }
}

std::string DescriptionOf(DWORD error) {
  std::array<wchar_t, 512> buffer{};
  constexpr DWORD kOneLine =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const DWORD length =
      FormatMessageW(kOneLine, nullptr, error, 0, buffer.data(), buffer.size(), nullptr);
  std::string words = Utf8From({buffer.data(), length});
  words.erase(words.find_last_not_of(". ") + 1);
  return Cat(words, words.empty() ? "" : " ", "(Windows error ", error, ")");
}

absl::Status WindowsError(DWORD error, std::string_view action) {
  if (error == ERROR_SHARING_VIOLATION || error == ERROR_LOCK_VIOLATION)
    return SystemError(EACCES, Cat(action, ", as a program has the file open"));
  if (const int number = ErrnoOf(error)) return SystemError(number, action);
  return Unavailable(action, ": ", DescriptionOf(error));
}

}  // namespace loadcombine

// What the files of the Windows back end share. It needs Windows 10, version 1803.
//
// A descriptor is one of the Universal C Runtime, which Python and Visual C++ programs use too, so
// one of theirs means the same here. It only holds a handle: no byte passes through the runtime.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <windows.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/platform/file_descriptor.h"

#ifndef _UCRT
#error "loadcombine needs a mingw-w64 that targets the Universal C Runtime (UCRT), not msvcrt"
#endif
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 13 && !defined(__clang_analyzer__)
#error "loadcombine needs GCC 13 on Windows: older versions garble a path that is made from UTF-8"
#endif

namespace loadcombine {

// Text. What is invalid becomes U+FFFD.
std::wstring Utf16From(std::string_view utf8);
std::string Utf8From(std::wstring_view utf16);

// Errors.

// The errno that stands for one of Windows' codes, or 0.
int ErrnoOf(DWORD error);
// Windows' own words for a code.
std::string DescriptionOf(DWORD error);
// As SystemError, and in its words where POSIX has the same failure.
absl::Status WindowsError(DWORD error, std::string_view action);

// Handles.

struct HandleCloser {
  // The error of an earlier call survives, since it is often read after a handle's scope has ended.
  void operator()(HANDLE handle) const {
    const DWORD error = GetLastError();
    CloseHandle(handle);
    SetLastError(error);
  }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// INVALID_HANDLE_VALUE if the descriptor is not open.
HANDLE HandleOf(int descriptor);
absl::StatusOr<FileDescriptor> DescriptorFor(Handle handle, std::string_view action);

// Paths.

// While we have a file open, others may read, write, replace and delete it, as on POSIX.
inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// The absolute form that starts with \\?\, and so is free of the limit of 260 characters. A device
// or a pipe starts with \\.\ instead. Empty, which no call accepts, if `path` is not valid.
std::wstring ExtendedPath(const std::filesystem::path& path);
// The inverse: C:\x for \\?\C:\x, and \\server\x for \\?\UNC\server\x.
std::filesystem::path PlainPath(std::wstring_view extended);
bool IsDevice(const std::filesystem::path& path);

// Opens a file, folder or device that exists. Null, with the last error set, on failure.
Handle OpenExisting(const std::filesystem::path& path, DWORD access, DWORD flags = 0);

// Processes.

std::filesystem::path PathOfThisProgram();
// The first of `words` is the program's own name. With an `output`, its stdout and stderr go there.
absl::StatusOr<Handle> StartProgram(const std::filesystem::path& program,
                                    std::span<const std::string> words, HANDLE output,
                                    std::string_view action);
// Waits for the process to end.
int ExitStatusOf(const Handle& process);

// For the calls that fill a buffer and return the length, or else the size that they need, or 0 on
// failure. The result is then empty.
template <typename Call>
std::wstring WideResultOf(Call call) {
  std::wstring text(MAX_PATH, L'\0');
  while (true) {
    const DWORD length = call(text.data(), static_cast<DWORD>(text.size()));
    const bool fits = length < text.size();
    text.resize(fits ? length : length + 1);
    if (fits) return text;
  }
}

}  // namespace loadcombine

// A console takes and gives UTF-16, whatever its code page. Files and pipes get the bytes.
#include "core/platform/console.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iostream>
#include <sstream>

#include "core/platform/windows/back_end.h"
#include "core/status.h"
// It needs windows.h first.
#include <shellapi.h>

namespace loadcombine {
namespace {

bool IsConsole(HANDLE handle) {
  DWORD mode = 0;
  return GetConsoleMode(handle, &mode);
}

// Shows its text when it is flushed: after each <<, and so never inside a character.
class ConsoleBuffer final : public std::stringbuf {
 public:
  explicit ConsoleBuffer(HANDLE console) : console_(console) {}

 private:
  int sync() override {
    constexpr std::size_t kMaxUnitsPerCall = 16 << 10;
    const std::wstring text = Utf16From(view());
    str("");
    for (std::wstring_view rest = text; !rest.empty();) {
      auto size = static_cast<DWORD>(std::min(rest.size(), kMaxUnitsPerCall));
      if (size < rest.size() && IS_LOW_SURROGATE(rest[size])) --size;
      if (!WriteConsoleW(console_, rest.data(), size, &size, nullptr) || size == 0) return -1;
      rest.remove_prefix(size);
    }
    return 0;
  }

  HANDLE console_;
};

// The buffer is never freed, since the stream is flushed after static objects are destroyed.
void PrepareStream(std::ostream& stream, std::FILE* file) {
  HANDLE handle = HandleOf(_fileno(file));
  if (IsConsole(handle)) {
    stream.rdbuf(new ConsoleBuffer(handle));
    stream << std::unitbuf;
  } else if (handle != INVALID_HANDLE_VALUE) {
    _setmode(_fileno(file), _O_BINARY);
  }
}

// Ctrl-Z at the start of a line ends the input.
absl::StatusOr<std::size_t> ReadFromConsole(HANDLE console, std::span<char> out) {
  std::array<wchar_t, 4096> units{};
  const auto room = static_cast<DWORD>(std::min(units.size(), out.size() / 3) - 1);
  DWORD count = 0;
  DWORD extra = 0;
  if (!ReadConsoleW(console, units.data(), room, &count, nullptr) ||
      (count > 0 && IS_HIGH_SURROGATE(units[count - 1]) &&
       !ReadConsoleW(console, &units[count], 1, &extra, nullptr))) {
    return WindowsError(GetLastError(), "cannot read standard input");
  }
  if (units[0] == L'\x1A') return 0;
  return Utf8From({units.data(), count + extra}).copy(out.data(), out.size());
}

}  // namespace

// The arguments of main are in the ANSI code page, which lacks most characters.
std::vector<std::string> CommandLineOf(int, char**) {
  int count = 0;
  const std::unique_ptr<wchar_t*, decltype(&LocalFree)> wide(
      CommandLineToArgvW(GetCommandLineW(), &count), LocalFree);
  std::vector<std::string> words;
  for (const wchar_t* word : std::span(wide.get(), count)) words.push_back(Utf8From(word));
  return words;
}

void PrepareStandardStreams() {
  PrepareStream(std::cout, stdout);
  PrepareStream(std::cerr, stderr);
}

bool IsStandardErrorATerminal() { return IsConsole(HandleOf(_fileno(stderr))); }

absl::StatusOr<std::size_t> ReadAvailableInput(std::span<char> out) {
  HANDLE input = HandleOf(kStandardInputDescriptor);
  if (IsConsole(input)) return ReadFromConsole(input, out);

  const auto room = static_cast<DWORD>(std::min<std::size_t>(out.size(), MAXDWORD));
  DWORD count = 0;
  while (ReadFile(input, out.data(), room, &count, nullptr)) {
    // From a pipe, no bytes mean only that none were written.
    if (count > 0 || GetFileType(input) != FILE_TYPE_PIPE) return count;
  }
  const DWORD error = GetLastError();
  if (error == ERROR_BROKEN_PIPE) return 0;
  return WindowsError(error, "cannot read standard input");
}

}  // namespace loadcombine

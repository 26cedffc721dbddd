#include "core/platform/child_process.h"

#include <array>

#include "core/platform/file_descriptor.h"
#include "core/platform/paths.h"
#include "core/platform/windows/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constexpr const char* kCannotStart = "cannot start a process";

// The inverse of CommandLineToArgvW. Backslashes are doubled only before a quotation mark.
std::wstring QuotedCommandLine(std::span<const std::string> words) {
  std::wstring line;
  for (const std::string& word : words) {
    line += line.empty() ? L"\"" : L" \"";
    std::size_t backslashes = 0;
    for (const wchar_t unit : Utf16From(word)) {
      if (unit == L'"') line.append(backslashes + 1, L'\\');
      backslashes = unit == L'\\' ? backslashes + 1 : 0;
      line += unit;
    }
    line.append(backslashes, L'\\') += L'"';
  }
  return line;
}

// The python.exe of a virtual environment starts another one, which alone knows nothing of that
// environment. So a full path is used as it was given.
std::filesystem::path ProgramStartedAs(const std::filesystem::path& name) {
  const bool is_exact =
      IsAbsolutePath(name) && KindOfPath(name).value_or(PathKind::kAbsent) == PathKind::kFile;
  return is_exact ? name : PathOfThisProgram();
}

absl::StatusOr<std::string> ReadUntilClosed(const FileDescriptor& pipe) {
  std::string text;
  std::array<char, 4096> block{};
  while (true) {
    LC_ASSIGN_OR_RETURN(const std::size_t got,
                        pipe.Read(std::nullopt, std::as_writable_bytes(std::span(block))));
    text.append(block.data(), got);
    if (got < block.size()) return text;
  }
}

}  // namespace

std::filesystem::path PathOfThisProgram() {
  return WideResultOf(
      [](wchar_t* out, DWORD size) { return GetModuleFileNameW(nullptr, out, size); });
}

absl::StatusOr<Handle> StartProgram(const std::filesystem::path& program,
                                    std::span<const std::string> words, HANDLE output,
                                    std::string_view action) {
  STARTUPINFOW startup{.cb = sizeof startup,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                       .hStdOutput = output ? output : GetStdHandle(STD_OUTPUT_HANDLE),
                       .hStdError = output ? output : GetStdHandle(STD_ERROR_HANDLE)};
  for (HANDLE stream : {startup.hStdInput, startup.hStdOutput, startup.hStdError})
    SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);

  std::wstring line = QuotedCommandLine(words);
  PROCESS_INFORMATION child{};
  if (!CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, /*bInheritHandles=*/TRUE, 0,
                      nullptr, nullptr, &startup, &child)) {
    return WindowsError(GetLastError(), action);
  }
  CloseHandle(child.hThread);
  return Handle(child.hProcess);
}

int ExitStatusOf(const Handle& process) {
  WaitForSingleObject(process.get(), INFINITE);
  DWORD status = 1;
  GetExitCodeProcess(process.get(), &status);
  return static_cast<int>(status);
}

absl::StatusOr<ProcessResult> RunThisProgram(std::span<const std::string> words) {
  HANDLE read_end = nullptr;
  HANDLE write_end = nullptr;
  if (!CreatePipe(&read_end, &write_end, nullptr, 0))
    return WindowsError(GetLastError(), kCannotStart);
  Handle writing(write_end);
  LC_ASSIGN_OR_RETURN(const FileDescriptor reading, DescriptorFor(Handle(read_end), kCannotStart));
  LC_ASSIGN_OR_RETURN(const Handle child, StartProgram(ProgramStartedAs(words.front()), words,
                                                       writing.get(), kCannotStart));
  writing.reset();

  absl::StatusOr<std::string> output = WithoutExceptions([&] { return ReadUntilClosed(reading); });
  if (!output.ok()) TerminateProcess(child.get(), 1);
  const int exit_status = ExitStatusOf(child);

  if (!output.ok()) return output.status();
  return ProcessResult{.output = *std::move(output), .exit_status = exit_status};
}

}  // namespace loadcombine

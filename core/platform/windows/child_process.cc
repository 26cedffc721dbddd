#include "core/platform/child_process.h"

#include <array>

#include "core/platform/file_descriptor.h"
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

absl::StatusOr<Handle> SpawnThisProgram(std::span<const std::string> words, HANDLE output) {
  const std::wstring program =
      WideResultOf([](wchar_t* out, DWORD size) { return GetModuleFileNameW(nullptr, out, size); });
  std::wstring line = QuotedCommandLine(words);
  STARTUPINFOW startup{.cb = sizeof startup,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                       .hStdOutput = output,
                       .hStdError = output};
  PROCESS_INFORMATION child{};
  if (!SetHandleInformation(output, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) ||
      !CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, /*bInheritHandles=*/TRUE, 0,
                      nullptr, nullptr, &startup, &child)) {
    return WindowsError(GetLastError(), kCannotStart);
  }
  CloseHandle(child.hThread);
  return Handle(child.hProcess);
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

absl::StatusOr<ProcessResult> RunThisProgram(std::span<const std::string> words) {
  HANDLE read_end = nullptr;
  HANDLE write_end = nullptr;
  if (!CreatePipe(&read_end, &write_end, nullptr, 0))
    return WindowsError(GetLastError(), kCannotStart);
  Handle writing(write_end);
  LC_ASSIGN_OR_RETURN(const FileDescriptor reading, DescriptorFor(Handle(read_end), kCannotStart));
  LC_ASSIGN_OR_RETURN(const Handle child, SpawnThisProgram(words, writing.get()));
  writing.reset();

  absl::StatusOr<std::string> output = WithoutExceptions([&] { return ReadUntilClosed(reading); });
  if (!output.ok()) TerminateProcess(child.get(), 1);
  WaitForSingleObject(child.get(), INFINITE);

  if (!output.ok()) return output.status();
  DWORD exit_status = 0;
  GetExitCodeProcess(child.get(), &exit_status);
  return ProcessResult{.output = *std::move(output), .exit_status = static_cast<int>(exit_status)};
}

}  // namespace loadcombine

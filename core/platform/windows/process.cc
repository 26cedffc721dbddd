// The process, its environment and its shared libraries. It never forks.
#include <cstdint>

#include "core/interruption.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/platform/windows/back_end.h"
#include "core/status.h"

namespace loadcombine {

std::int64_t ProcessId() { return GetCurrentProcessId(); }

std::uint64_t DescriptorLimit() { return 8192; }  // The C runtime's, which is fixed.

ForkWatch::ForkWatch() : forks_ended_(0) {}

bool ForkWatch::SawFork() const { return forks_ended_ != 0; }

// Sleep(1) can take a whole tick of 15.6 ms, so a waiting thread first yields many times.
void ForkSafeMutex::lock() {
  constexpr std::uint64_t kTriesBeforeSleeping = 4096;
  for (std::uint64_t tries = 0; holder_.exchange(1, std::memory_order_acquire) != 0; ++tries) {
    if (tries < kTriesBeforeSleeping) {
      SwitchToThread();
    } else {
      CheckInterruption().IgnoreError();
      Sleep(1);
    }
  }
}

// Avoids getenv, whose text is in the ANSI code page.
std::optional<std::string> FindEnvironmentVariable(const std::string& name) {
  const std::wstring wide_name = Utf16From(name);
  if (GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0) == 0) return std::nullopt;
  return Utf8From(WideResultOf([&](wchar_t* out, DWORD size) {
    return GetEnvironmentVariableW(wide_name.c_str(), out, size);
  }));
}

// Neither the library nor those that it needs are looked for in the working folder.
absl::StatusOr<void*> OpenSharedLibrary(const char* name) {
  std::filesystem::path path = name;
  const DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS |
                       (IsAbsolutePath(path) ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
  if (HMODULE library = LoadLibraryExW(path.make_preferred().c_str(), nullptr, search))
    return library;
  const DWORD error = GetLastError();
  return Unavailable(name, ": ", DescriptionOf(error));
}

void* FindLibrarySymbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace loadcombine

// How paths are spelled: drives, servers, devices, and the form that the system's calls get.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/platform/windows/back_end.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

constexpr std::wstring_view kExtendedPrefix = LR"(\\?\)";
constexpr std::wstring_view kExtendedServerPrefix = LR"(\\?\UNC\)";
constexpr std::wstring_view kDevicePrefix = LR"(\\.\)";
constexpr std::wstring_view kServerPrefix = LR"(\\)";

// These name a device in every folder, and up to Windows 10 also with any suffix.
bool IsReservedName(std::string_view name) {
  constexpr std::array kDevices = {"CON", "CONIN$", "CONOUT$", "PRN", "AUX", "NUL"};
  constexpr std::array kPortNumbers = {"1", "2", "3", "4", "5", "6", "7", "8", "9", "¹", "²", "³"};
  std::string stem(name.substr(0, name.find('.')));
  absl::StripTrailingAsciiWhitespace(&stem);
  absl::AsciiStrToUpper(&stem);
  if (stem.starts_with("COM") || stem.starts_with("LPT"))
    return std::ranges::count(kPortNumbers, stem.substr(3)) > 0;
  return std::ranges::count(kDevices, stem) > 0;
}

bool IsOrdinaryName(const fs::path& element) {
  const std::string name = StringOf(element);
  if (name == "." || name == "..") return true;
  return name.find(':') == name.npos && !name.ends_with('.') && !name.ends_with(' ') &&
         !IsReservedName(name);
}

}  // namespace

std::string StringOfNativePath(const std::wstring& native) {
  std::string text = Utf8From(native);
  std::ranges::replace(text, '\\', '/');
  return text;
}

std::wstring ExtendedPath(const fs::path& path) {
  // The system would silently use the part before a NUL.
  if (path.native().find(L'\0') != std::wstring::npos) return {};
  const fs::path given = fs::path(path).make_preferred();
  std::wstring full = WideResultOf([&](wchar_t* out, DWORD size) {
    return GetFullPathNameW(given.c_str(), size, out, nullptr);
  });

  if (full.empty() || full.starts_with(kExtendedPrefix)) return full;
  if (full.starts_with(kDevicePrefix)) {
    const bool is_on_drive = full.find(LR"(:\)") == kDevicePrefix.size() + 1;  // As \\.\C:\x is.
    return is_on_drive ? full.replace(0, kDevicePrefix.size(), kExtendedPrefix) : full;
  }
  if (full.starts_with(kServerPrefix))
    return full.replace(0, kServerPrefix.size(), kExtendedServerPrefix);
  return full.insert(0, kExtendedPrefix);
}

fs::path PlainPath(std::wstring_view extended) {
  if (extended.starts_with(kExtendedServerPrefix))
    return std::wstring(kServerPrefix).append(extended.substr(kExtendedServerPrefix.size()));
  const bool has_drive =
      extended.starts_with(kExtendedPrefix) && extended.find(':') == kExtendedPrefix.size() + 1;
  return has_drive ? extended.substr(kExtendedPrefix.size()) : extended;
}

bool IsDevice(const fs::path& path) { return ExtendedPath(path).starts_with(kDevicePrefix); }

bool IsAbsolutePath(const fs::path& path) {
  return path.is_absolute() || StringOf(path).starts_with("//");
}

fs::path AbsolutePath(const fs::path& path) { return PlainPath(ExtendedPath(path)); }

// Windows itself takes ".." by its spelling.
fs::path NormalAbsolutePath(const fs::path& path) { return AbsolutePath(path); }

bool HasOnlyOrdinaryNames(const fs::path& path) {
  return std::all_of(path.begin(), path.end(), IsOrdinaryName);
}

std::string HomeFolder() { return FindEnvironmentVariable("USERPROFILE").value_or(""); }

}  // namespace loadcombine

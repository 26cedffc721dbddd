// What is at a path, and where its links lead. None of it uses std::filesystem, which with
// mingw-w64 knows neither links nor long paths.
#include "core/platform/paths.h"

#include <winioctl.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <optional>
#include <vector>

#include "core/platform/file_descriptor.h"
#include "core/platform/output_names.h"
#include "core/platform/platform.h"
#include "core/platform/publisher.h"
#include "core/platform/windows/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// A file time counts steps of 100 ns from 1601.
std::chrono::nanoseconds SinceUnixEpoch(std::int64_t file_time) {
  constexpr std::int64_t kUnixEpoch = 116'444'736'000'000'000;
  constexpr std::int64_t kWrap = INT64_MAX / 200;  // Keeps any time from overflowing.
  return std::chrono::nanoseconds((file_time - kUnixEpoch) % kWrap * 100);
}

std::uint64_t JoinHalves(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

// On ReFS only the 128-bit number is unique, and FAT has only the 64-bit one.
std::array<std::uint64_t, 2> IdentityOf(HANDLE file, const BY_HANDLE_FILE_INFORMATION& info) {
  FILE_ID_INFO id{};
  if (!GetFileInformationByHandleEx(file, FileIdInfo, &id, sizeof id))
    return {info.dwVolumeSerialNumber, JoinHalves(info.nFileIndexHigh, info.nFileIndexLow)};
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(id.FileId);
  return {id.VolumeSerialNumber ^ high, low};
}

absl::StatusOr<FileInfo> InfoOfHandle(HANDLE file, std::string_view action) {
  if (file == INVALID_HANDLE_VALUE) return SystemError(EBADF, action);
  if (GetFileType(file) != FILE_TYPE_DISK) return FileInfo{.kind = PathKind::kOther};
  BY_HANDLE_FILE_INFORMATION info{};
  FILE_BASIC_INFO times{};
  if (!GetFileInformationByHandle(file, &info) ||
      !GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times)) {
    return WindowsError(GetLastError(), action);
  }

  const bool is_folder = (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  // Every write sets the archive attribute, so that is no sign of a change to attributes alone.
  return FileInfo{
      .kind = is_folder ? PathKind::kFolder : PathKind::kFile,
      .size = JoinHalves(info.nFileSizeHigh, info.nFileSizeLow),
      .identity = IdentityOf(file, info),
      .attributes = {info.nNumberOfLinks,
                     info.dwFileAttributes & ~(FILE_ATTRIBUTE_ARCHIVE | FILE_ATTRIBUTE_NORMAL)},
      .modified = SinceUnixEpoch(times.LastWriteTime.QuadPart),
      .changed = SinceUnixEpoch(times.ChangeTime.QuadPart)};
}

bool AreOneFile(const absl::StatusOr<FileInfo>& a, const absl::StatusOr<FileInfo>& b) {
  return a.ok() && b.ok() && a->kind != PathKind::kOther && a->identity == b->identity;
}

// The start of what FSCTL_GET_REPARSE_POINT gives for a symbolic link. The names follow it. Only
// the driver kit declares this, as REPARSE_DATA_BUFFER.
struct SymbolicLinkHeader {
  ULONG tag;
  USHORT data_bytes;
  USHORT reserved;
  USHORT target_offset;
  USHORT target_bytes;
  USHORT shown_offset;
  USHORT shown_bytes;
  ULONG flags;
};

// Nothing unless `path` is a symbolic link.
absl::StatusOr<std::optional<fs::path>> TargetOfLink(const fs::path& path,
                                                     std::string_view action) {
  if (IsDevice(path)) return std::nullopt;
  const DWORD attributes = GetFileAttributesW(ExtendedPath(path).c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0)
    return std::nullopt;

  const Handle link = OpenExisting(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT);
  std::vector<char> data(MAXIMUM_REPARSE_DATA_BUFFER_SIZE);
  DWORD size = 0;
  if (!link || !DeviceIoControl(link.get(), FSCTL_GET_REPARSE_POINT, nullptr, 0, data.data(),
                                MAXIMUM_REPARSE_DATA_BUFFER_SIZE, &size, nullptr)) {
    const DWORD error = GetLastError();
    // A file system may follow its links by itself, and have none to show.
    if (error == ERROR_NOT_A_REPARSE_POINT || error == ERROR_NOT_SUPPORTED) return std::nullopt;
    return WindowsError(error, action);
  }

  SymbolicLinkHeader header{};
  std::memcpy(&header, data.data(), sizeof header);
  if (header.tag != IO_REPARSE_TAG_SYMLINK) return std::nullopt;  // Such as a file in OneDrive.
  const std::size_t start = sizeof header + header.target_offset;
  if (start + header.target_bytes > size) return WindowsError(ERROR_INVALID_REPARSE_DATA, action);
  std::wstring target(header.target_bytes / sizeof(wchar_t), L'\0');
  std::memcpy(target.data(), &data[start], target.size() * sizeof(wchar_t));

  if (target.starts_with(LR"(\??\)")) target[1] = L'\\';  // The kernel's spelling of that prefix.
  return PlainPath(target);
}

}  // namespace

Handle OpenExisting(const fs::path& path, DWORD access, DWORD flags) {
  // The first flag lets a folder be opened. The others keep a pipe's server from acting as us.
  flags |= FILE_FLAG_BACKUP_SEMANTICS | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION;
  const std::wstring name = ExtendedPath(path);
  HANDLE handle =
      CreateFileW(name.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, flags, nullptr);
  return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

// A pipe is not opened, since its server would take that for the one client that it waits for.
absl::StatusOr<FileInfo> InfoOfPath(const fs::path& path, std::string_view action) {
  if (IsDevice(path)) return FileInfo{.kind = PathKind::kOther};
  const Handle file = OpenExisting(path, FILE_READ_ATTRIBUTES);
  if (!file) return WindowsError(GetLastError(), action);
  return InfoOfHandle(file.get(), action);
}

absl::StatusOr<FileInfo> FileDescriptor::Info(std::string_view action) const {
  return InfoOfHandle(HandleOf(fd_), action);
}

absl::StatusOr<PathKind> KindOfPath(const fs::path& path) {
  if (IsDevice(path)) return PathKind::kOther;
  if (const Handle file = OpenExisting(path, FILE_READ_ATTRIBUTES)) {
    LC_ASSIGN_OR_RETURN(const FileInfo info, InfoOfHandle(file.get(), "cannot open"));
    return info.kind;
  }

  const DWORD error = GetLastError();
  const int number = ErrnoOf(error);
  if (number == ENOENT || number == ENOTDIR || number == ENAMETOOLONG) return PathKind::kAbsent;
  if (number == EACCES || number == ELOOP) return PathKind::kFile;
  return WindowsError(error, "cannot open");
}

bool IsSameFile(int descriptor, const fs::path& path) {
  return AreOneFile(InfoOfHandle(HandleOf(descriptor), ""), InfoOfPath(path, ""));
}

bool IsSameFile(const fs::path& a, const fs::path& b) {
  return AreOneFile(InfoOfPath(a, ""), InfoOfPath(b, ""));
}

absl::StatusOr<std::vector<std::string>> ListFolder(const fs::path& folder) {
  constexpr std::string_view kAction = "cannot list the folder";
  std::wstring pattern = ExtendedPath(folder.empty() ? "." : folder);
  if (pattern.empty()) return SystemError(ENOENT, kAction);
  pattern += pattern.ends_with(L'\\') ? L"*" : L"\\*";

  std::vector<std::string> names;
  WIN32_FIND_DATAW entry{};
  HANDLE first = FindFirstFileExW(pattern.c_str(), FindExInfoBasic, &entry, FindExSearchNameMatch,
                                  nullptr, FIND_FIRST_EX_LARGE_FETCH);
  if (first == INVALID_HANDLE_VALUE) {
    // The top of an empty drive does not even have ".".
    if (GetLastError() == ERROR_FILE_NOT_FOUND) return names;
    return WindowsError(GetLastError(), kAction);
  }

  const std::unique_ptr<void, decltype(&FindClose)> search(first, FindClose);
  do {
    const std::wstring_view name = entry.cFileName;
    if (name != L"." && name != L"..") names.push_back(Utf8From(name));
  } while (FindNextFileW(search.get(), &entry));
  if (GetLastError() != ERROR_NO_MORE_FILES) return WindowsError(GetLastError(), kAction);
  return names;
}

absl::StatusOr<fs::path> CanonicalPath(const fs::path& path, std::string_view action) {
  const Handle file = OpenExisting(path, FILE_READ_ATTRIBUTES);
  if (!file) return WindowsError(GetLastError(), action);
  const std::wstring name = WideResultOf([&](wchar_t* out, DWORD size) {
    return GetFinalPathNameByHandleW(file.get(), out, size, FILE_NAME_NORMALIZED);
  });
  // Some drivers, as of disks in memory, cannot name an open file.
  return name.empty() ? AbsolutePath(path) : PlainPath(name);
}

absl::StatusOr<std::vector<fs::path>> LinkChain(const fs::path& path, std::string_view action) {
  constexpr std::size_t kMaxLinks = 63;  // As in Windows.
  for (std::vector<fs::path> chain = {path}; chain.size() <= kMaxLinks + 1;) {
    LC_ASSIGN_OR_RETURN(const std::optional<fs::path> target, TargetOfLink(chain.back(), action));
    if (!target) return chain;
    // A ".." in the target starts from the folder that the link is really in.
    LC_ASSIGN_OR_RETURN(const fs::path link, WithFoldersResolved(chain.back(), action));
    chain.push_back(IsAbsolutePath(*target) ? *target : AbsolutePath(link.parent_path() / *target));
  }
  return SystemError(ELOOP, action);
}

absl::StatusOr<fs::path> WithFoldersResolved(const fs::path& path, std::string_view action) {
  if (path.empty() || IsDevice(path)) return path;
  const fs::path full = AbsolutePath(path);
  fs::path rest = full.filename();
  for (fs::path folder = FolderOf(full);; folder = FolderOf(folder)) {
    const absl::StatusOr<fs::path> resolved = CanonicalPath(folder, action);
    if (resolved.ok()) return *resolved / rest;
    if (absl::IsResourceExhausted(resolved.status())) return resolved.status();
    if (!IsMissing(resolved.status()) || folder == FolderOf(folder)) return path;
    rest = folder.filename() / rest;
  }
}

// File times follow the system's clock, whose tick is at most 15.6 ms. This waits for two.
void AwaitNextFileTime(std::chrono::nanoseconds changed) {
  constexpr std::chrono::milliseconds kTwoTicks{32};
  const auto age = std::chrono::system_clock::now().time_since_epoch() - changed;
  if (age.count() >= 0 && age < kTwoTicks)
    Sleep(std::chrono::ceil<std::chrono::milliseconds>(kTwoTicks - age).count());
}

}  // namespace loadcombine

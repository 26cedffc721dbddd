// The new file has a hidden name while it is written, and is marked for deletion, so that even a
// killed process leaves nothing. It is renamed through its handle, which no virus scanner can
// block.
#include "core/platform/publisher.h"

#include <cerrno>
#include <cstring>
#include <vector>

#include "core/platform/output_names.h"
#include "core/platform/paths.h"
#include "core/platform/windows/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

bool MarkForDeletion(HANDLE file, bool is_marked) {
  FILE_DISPOSITION_INFO info{is_marked};
  return SetFileInformationByHandle(file, FileDispositionInfo, &info, sizeof info);
}

// Unlike DeleteFile, this also takes a file that is mapped. It goes once nothing uses it.
void DeleteWhenUnused(const fs::path& path) {
  OpenExisting(path, DELETE, FILE_FLAG_DELETE_ON_CLOSE);
}

// Returns the error code. With POSIX semantics, which NTFS has, the old file may still be open.
DWORD RenameOpenFile(HANDLE file, const fs::path& to, bool replace) {
  const std::wstring name = ExtendedPath(to);
  const auto name_bytes = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  const DWORD size = sizeof(FILE_RENAME_INFO) + name_bytes;
  std::vector<FILE_RENAME_INFO> storage(size / sizeof(FILE_RENAME_INFO) + 1);
  std::memcpy(reinterpret_cast<char*>(storage.data()) + offsetof(FILE_RENAME_INFO, FileName),
              name.c_str(), name_bytes + sizeof(wchar_t));
  FILE_RENAME_INFO& info = storage.front();
  info.FileNameLength = name_bytes;

  if (replace) {
    info.Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
    if (SetFileInformationByHandle(file, FileRenameInfoEx, &info, size)) return ERROR_SUCCESS;
    info.Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS;
  }
  return SetFileInformationByHandle(file, FileRenameInfo, &info, size) ? ERROR_SUCCESS
                                                                       : GetLastError();
}

// Other file systems cannot replace a file that is open or mapped, but can rename it. So it moves
// aside first, and back if the new one cannot take its name.
DWORD ReplaceFileInUse(HANDLE file, const fs::path& target) {
  const fs::path aside = UniqueNameIn(FolderOf(target));
  Handle old = OpenExisting(target, DELETE | FILE_READ_ATTRIBUTES);
  if (!old) return GetLastError();
  BY_HANDLE_FILE_INFORMATION info{};
  if (!GetFileInformationByHandle(old.get(), &info)) return GetLastError();
  if ((info.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY)) != 0)
    return ERROR_ACCESS_DENIED;

  if (const DWORD error = RenameOpenFile(old.get(), aside, /*replace=*/false)) return error;
  if (const DWORD error = RenameOpenFile(file, target, /*replace=*/false)) {
    // Where another save has taken the name meanwhile, the old file is replaced all the same.
    if (ErrnoOf(RenameOpenFile(old.get(), target, /*replace=*/false)) == EEXIST)
      DeleteWhenUnused(aside);
    return error;
  }
  DeleteWhenUnused(aside);
  return ERROR_SUCCESS;
}

// Virus scanners and indexers hold files for a moment, so a refusal is tried again for a second.
absl::Status GiveName(HANDLE file, const fs::path& target, bool overwrite) {
  constexpr DWORD kLastPauseMilliseconds = 512;
  for (DWORD pause = 1;; pause *= 2) {
    DWORD error = RenameOpenFile(file, target, overwrite);
    if (overwrite && ErrnoOf(error) == EACCES) error = ReplaceFileInUse(file, target);
    if (error == ERROR_SUCCESS) return absl::OkStatus();
    if (!overwrite && ErrnoOf(error) == EEXIST) return AlreadyExists();

    const int number = ErrnoOf(error);
    const bool may_retry = number == EACCES || number == EEXIST || error == ERROR_FILE_NOT_FOUND;
    if (!may_retry || pause > kLastPauseMilliseconds) return WindowsError(error, "cannot replace");
    Sleep(pause);
  }
}

// The access control list of a file, as a security descriptor. Empty if it has none, as on FAT.
std::vector<char> PermissionsOf(const fs::path& path) {
  const std::wstring name = ExtendedPath(path);
  DWORD size = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<char> descriptor(size);
  if (!GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), size, &size))
    descriptor.clear();
  return descriptor;
}

}  // namespace

absl::Status RequireAbsent(const fs::path& path) {
  return InfoOfPath(path, "").ok() ? AlreadyExists() : absl::OkStatus();
}

Publisher::~Publisher() {
  if (!hidden_name_.empty()) DeleteWhenUnused(hidden_name_);
  for (auto it = made_folders_.rbegin(); it != made_folders_.rend(); ++it)
    RemoveDirectoryW(ExtendedPath(**it).c_str());
}

// The file starts in the nearest folder that exists, which is on the same volume.
absl::StatusOr<FileDescriptor> Publisher::Open(const fs::path& path) {
  if (IsDevice(path)) return DescriptorFor(OpenExisting(path, GENERIC_WRITE), "cannot open");
  if (!HasOnlyOrdinaryNames(path.filename()) ||
      path.filename().native().find_first_of(L"<>\"|?*") != std::wstring::npos) {
    return InvalidArgument("Windows does not allow this name for a file");
  }
  LC_ASSIGN_OR_RETURN(const PathKind kind, KindOfPath(path));
  if (kind == PathKind::kFolder) return SystemError(EISDIR, "cannot open");

  std::vector<char> permissions;
  if (kind != PathKind::kAbsent) {
    // A rename would bypass the old file's write protection. Sharing violations are temporary.
    const DWORD attributes = GetFileAttributesW(ExtendedPath(path).c_str());
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_READONLY) != 0)
      return SystemError(EACCES, "cannot replace");
    if (!OpenExisting(path, FILE_WRITE_DATA) && GetLastError() != ERROR_SHARING_VIOLATION)
      return WindowsError(GetLastError(), "cannot replace");
    permissions = PermissionsOf(path);
  }

  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> chain, LinkChain(path));
  target_ = AbsolutePath(chain.back());
  fs::path folder = FolderOf(target_);
  for (;; folder = FolderOf(folder)) {
    LC_ASSIGN_OR_RETURN(const PathKind found, KindOfPath(folder));
    if (found == PathKind::kFolder) break;
    if (found != PathKind::kAbsent) return SystemError(ENOTDIR, "cannot create");
    // The top of the working drive is no parent of \\server\share.
    if (!FolderOf(folder).has_root_name() && !FolderOf(folder).has_relative_path())
      return SystemError(ENOENT, "cannot create");
    if (folder == FolderOf(folder)) return SystemError(ENOENT, "cannot create");
    missing_folders_.insert(missing_folders_.begin(), folder);
  }
  made_folders_.reserve(missing_folders_.size());

  fs::path name = UniqueNameIn(folder);
  SECURITY_ATTRIBUTES security{sizeof security, permissions.empty() ? nullptr : permissions.data()};
  HANDLE file = CreateFileW(ExtendedPath(name).c_str(), GENERIC_WRITE | DELETE, kShareAll,
                            &security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) return WindowsError(GetLastError(), "cannot create");
  hidden_name_ = std::move(name);
  MarkForDeletion(file, true);  // Where that is refused, the destructor still removes the file.
  return DescriptorFor(Handle(file), "cannot create");
}

absl::Status Publisher::Publish(FileDescriptor file, bool overwrite, bool sync) {
  LC_RETURN_IF_ERROR(MakeFolders());
  HANDLE handle = HandleOf(file.get());
  if (!MarkForDeletion(handle, false)) {
    const DWORD error = GetLastError();
    FILE_STANDARD_INFO info{};
    if (!GetFileInformationByHandleEx(handle, FileStandardInfo, &info, sizeof info) ||
        info.DeletePending) {
      return WindowsError(error, "cannot create");
    }
  }

  LC_RETURN_IF_ERROR(GiveName(handle, target_, overwrite));
  hidden_name_.clear();
  made_folders_.clear();

  // Flushing a file also commits the volume's journal, which holds its name and the new folders.
  return sync ? Annotate("the file is written, but its name cannot be synced", file.Sync())
              : absl::OkStatus();
}

absl::Status Publisher::MakeFolders() {
  for (const fs::path& folder : missing_folders_) {
    if (CreateDirectoryW(ExtendedPath(folder).c_str(), nullptr)) {
      made_folders_.push_back(&folder);
    } else if (const DWORD error = GetLastError(); error != ERROR_ALREADY_EXISTS) {
      return WindowsError(error, "cannot create the folder");
    }
  }
  return absl::OkStatus();
}

}  // namespace loadcombine

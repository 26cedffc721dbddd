// Reading, writing and mapping open files.
//
// Windows serialises the calls on an ordinary handle, and even one with an offset moves its
// position. So files are opened for overlapped reads, which do neither, and each call waits for its
// own event.
#include "core/platform/file_descriptor.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>

#include "core/interruption.h"
#include "core/platform/windows/back_end.h"
#include "core/status.h"

// The runtime has this, but mingw-w64 does not declare it.
extern "C" _invalid_parameter_handler _set_thread_local_invalid_parameter_handler(
    _invalid_parameter_handler);

namespace loadcombine {
namespace {

// Larger writes to a network share can fail for lack of kernel memory.
constexpr std::size_t kMaxBytesPerWrite = 16 << 20;

std::optional<std::uint64_t> PositionOf(HANDLE file) {
  LARGE_INTEGER position{};
  if (GetFileType(file) != FILE_TYPE_DISK || !SetFilePointerEx(file, {}, &position, FILE_CURRENT))
    return std::nullopt;
  return position.QuadPart;
}

absl::Status SetPosition(HANDLE file, std::uint64_t position, std::string_view action) {
  if (SetFilePointerEx(file, std::bit_cast<LARGE_INTEGER>(position), nullptr, FILE_BEGIN))
    return absl::OkStatus();
  return WindowsError(GetLastError(), action);
}

// One read at a time from a handle of either kind. A pipe ignores the offset.
class OverlappedReader {
 public:
  explicit OverlappedReader(HANDLE file) : file_(file) { request_.hEvent = event_.get(); }

  // No signal ends a wait for a pipe. This cancels each wait after a short time instead, which
  // loses no bytes.
  void LimitWaits() {
    constexpr DWORD kPeriodMilliseconds = 50;
    const auto cancel = [](PTP_CALLBACK_INSTANCE, void* context, PTP_TIMER) {
      auto* const self = static_cast<OverlappedReader*>(context);
      CancelIoEx(self->file_, &self->request_);
    };
    timer_.reset(CreateThreadpoolTimer(cancel, this, nullptr));
    // A negative time is relative, in steps of 100 ns.
    auto first = std::bit_cast<FILETIME>(std::int64_t{-10'000} * kPeriodMilliseconds);
    if (timer_) SetThreadpoolTimer(timer_.get(), &first, kPeriodMilliseconds, 0);
  }

  // Returns the error code, and sets `got` even if that is ERROR_OPERATION_ABORTED.
  DWORD Read(std::uint64_t offset, std::span<std::byte> out, DWORD& got) {
    if (!event_) return ERROR_NOT_ENOUGH_MEMORY;
    request_.Offset = static_cast<DWORD>(offset);
    request_.OffsetHigh = static_cast<DWORD>(offset >> 32);
    const bool is_whole =
        ReadFile(file_, out.data(), static_cast<DWORD>(out.size()), &got, &request_) ||
        (GetLastError() == ERROR_IO_PENDING && GetOverlappedResult(file_, &request_, &got, TRUE));
    return is_whole ? ERROR_SUCCESS : GetLastError();
  }

 private:
  struct TimerCloser {
    void operator()(PTP_TIMER timer) const {
      SetThreadpoolTimer(timer, nullptr, 0, 0);
      WaitForThreadpoolTimerCallbacks(timer, TRUE);
      CloseThreadpoolTimer(timer);
    }
  };

  HANDLE file_;
  Handle event_{CreateEventW(nullptr, TRUE, FALSE, nullptr)};
  OVERLAPPED request_{};
  std::unique_ptr<TP_TIMER, TimerCloser> timer_;
};

absl::Status WriteAtPosition(HANDLE file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto size = static_cast<DWORD>(std::min(bytes.size(), kMaxBytesPerWrite));
    DWORD put = 0;
    if (!WriteFile(file, bytes.data(), size, &put, nullptr))
      return WindowsError(GetLastError(), "cannot write");
    if (put == 0) return SystemError(ENOSPC, "cannot write");  // Trying again would never end.
    bytes = bytes.subspan(put);
  }
  return absl::OkStatus();
}

}  // namespace

// By default the runtime ends the process when it is given a descriptor that is not open.
HANDLE HandleOf(int descriptor) {
  const auto ignore = [](const wchar_t*, const wchar_t*, const wchar_t*, unsigned, uintptr_t) {};
  const auto previous = _set_thread_local_invalid_parameter_handler(ignore);
  const std::intptr_t handle = _get_osfhandle(descriptor);
  _set_thread_local_invalid_parameter_handler(previous);
  constexpr std::intptr_t kNoStandardStream = -2;  // As in a program that has no console.
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the runtime gives a handle as an integer.
  return handle == kNoStandardStream ? INVALID_HANDLE_VALUE : reinterpret_cast<HANDLE>(handle);
}

absl::StatusOr<FileDescriptor> DescriptorFor(Handle handle, std::string_view action) {
  if (!handle) return WindowsError(GetLastError(), action);
  FileDescriptor file(_open_osfhandle(reinterpret_cast<std::intptr_t>(handle.get()), _O_NOINHERIT));
  if (!file.valid()) return SystemError(errno, action);
  std::ignore = handle.release();
  return file;
}

absl::StatusOr<FileDescriptor> FileDescriptor::OpenToRead(const std::filesystem::path& path) {
  return DescriptorFor(OpenExisting(path, GENERIC_READ, FILE_FLAG_OVERLAPPED), "cannot open");
}

absl::StatusOr<FileDescriptor> FileDescriptor::Duplicate(int descriptor) {
  HANDLE original = HandleOf(descriptor);
  if (original == INVALID_HANDLE_VALUE) return SystemError(EBADF, "cannot open");
  HANDLE copy = nullptr;
  DuplicateHandle(GetCurrentProcess(), original, GetCurrentProcess(), &copy, 0, FALSE,
                  DUPLICATE_SAME_ACCESS);
  return DescriptorFor(Handle(copy), "cannot open");
}

absl::StatusOr<FileDescriptor> FileDescriptor::DuplicateToRead(int descriptor) {
  HANDLE original = HandleOf(descriptor);
  const std::optional<std::uint64_t> position = PositionOf(original);
  if (!position) return Duplicate(descriptor);

  HANDLE copy = ReOpenFile(original, GENERIC_READ, kShareAll, FILE_FLAG_OVERLAPPED);
  if (copy == INVALID_HANDLE_VALUE) return WindowsError(GetLastError(), "cannot open");
  Handle reopened(copy);
  LC_RETURN_IF_ERROR(SetPosition(copy, *position, "cannot open"));
  return DescriptorFor(std::move(reopened), "cannot open");
}

FileDescriptor::~FileDescriptor() {
  if (valid()) _close(fd_);
}

std::optional<std::uint64_t> FileDescriptor::Position() const { return PositionOf(HandleOf(fd_)); }

absl::StatusOr<std::size_t> FileDescriptor::Read(std::optional<std::uint64_t> offset,
                                                 std::span<std::byte> out) const {
  HANDLE file = HandleOf(fd_);
  if (file == INVALID_HANDLE_VALUE) return SystemError(EBADF, "cannot read");
  const std::optional<std::uint64_t> start = offset ? offset : PositionOf(file);
  if (start > std::uint64_t{INT64_MAX}) return SystemError(EINVAL, "cannot read");
  const bool is_pipe = !start && GetFileType(file) == FILE_TYPE_PIPE;
  OverlappedReader reader(file);
  if (is_pipe && InterruptionScope::Current() != nullptr) reader.LimitWaits();

  std::size_t done = 0;
  while (done < out.size()) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    DWORD got = 0;
    const DWORD error =
        reader.Read(start ? *start + done : 0,
                    out.subspan(done, std::min(out.size() - done, kBytesBetweenPolls)), got);
    done += got;
    if (error == ERROR_HANDLE_EOF || error == ERROR_BROKEN_PIPE) break;
    if (error == ERROR_SUCCESS) {
      if (got == 0 && !is_pipe) break;  // From a pipe, that is only a write of no bytes.
    } else if (is_pipe && error == ERROR_OPERATION_ABORTED) {
      LC_RETURN_IF_ERROR(CheckInterruptionAfterSignal());
    } else if (error != ERROR_MORE_DATA) {
      return WindowsError(error, "cannot read");
    }
  }

  if (start && !offset) LC_RETURN_IF_ERROR(SetPosition(file, *start + done, "cannot read"));
  return done;
}

absl::Status FileDescriptor::Write(std::optional<std::uint64_t> offset,
                                   std::span<const std::byte> bytes) const {
  HANDLE file = HandleOf(fd_);
  if (!offset) return WriteAtPosition(file, bytes);

  const std::optional<std::uint64_t> position = PositionOf(file);
  if (!position) return SystemError(ESPIPE, "cannot write");
  LC_RETURN_IF_ERROR(SetPosition(file, *offset, "cannot write"));
  LC_RETURN_IF_ERROR(WriteAtPosition(file, bytes));
  return SetPosition(file, *position, "cannot write");
}

// A view starts on a multiple of the allocation granularity, which is larger than a page.
std::optional<Buffer> FileDescriptor::Map(std::size_t bytes, std::uint64_t offset) const {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  const std::size_t skipped = offset % system.dwAllocationGranularity;
  const std::uint64_t start = offset - skipped;
  HANDLE file = HandleOf(fd_);
  // These two would ask for the whole file, and for memory that no file backs.
  if (skipped + bytes == 0 || file == INVALID_HANDLE_VALUE) return std::nullopt;

  const Handle section(CreateFileMappingW(file, nullptr, PAGE_WRITECOPY, 0, 0, nullptr));
  if (!section) return std::nullopt;
  void* view = MapViewOfFile(section.get(), FILE_MAP_COPY, static_cast<DWORD>(start >> 32),
                             static_cast<DWORD>(start), skipped + bytes);
  if (view == nullptr) return std::nullopt;
  return Buffer(static_cast<std::byte*>(view) + skipped, bytes,
                [view](void*) { UnmapViewOfFile(view); });
}

// ERROR_INVALID_FUNCTION means that the file system has nothing to sync. A pipe would wait for its
// reader.
absl::Status FileDescriptor::Sync() const {
  HANDLE file = HandleOf(fd_);
  if (GetFileType(file) != FILE_TYPE_DISK || FlushFileBuffers(file)) return absl::OkStatus();
  const DWORD error = GetLastError();
  return error == ERROR_INVALID_FUNCTION ? absl::OkStatus() : WindowsError(error, "cannot write");
}

absl::Status FileDescriptor::Close() {
  if (!valid()) return SystemError(EBADF, "cannot write");
  if (_close(std::exchange(fd_, -1)) != 0) return SystemError(errno, "cannot write");
  return absl::OkStatus();
}

}  // namespace loadcombine

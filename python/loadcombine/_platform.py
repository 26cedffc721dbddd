"""What the package needs from the operating system, where Windows differs from POSIX."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any, NoReturn

if sys.platform == "win32":
    import msvcrt
    import subprocess

    HAS_PADDLE_PLUGIN = False
    EXECUTABLE_MAGIC = b"MZ"

    def library_name(stem: str) -> str:
        return f"lib{stem}.dll"

    def become(file: str | os.PathLike[str], arguments: Sequence[str]) -> NoReturn:
        """Windows cannot replace a process, so this one waits and ends as the program did."""
        # Ctrl-C reaches the program too. Unlike SIG_IGN, a handler is not passed on to it.
        signal.signal(signal.SIGINT, lambda *_: None)
        status = subprocess.call([os.path.abspath(file), *arguments[1:]])
        os._exit(status - (1 << 32) if status >> 31 else status)  # It takes a signed number.

    def restore_sigpipe() -> None:
        """Windows has no such signal."""

    def block_sigpipe() -> None:
        """Windows has no such signal."""

    def open_without_waiting(path: str) -> int:
        return os.open(path, os.O_RDONLY | os.O_BINARY)

    def read_at(descriptor: int, size: int, offset: int) -> bytes:
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        try:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)
        finally:
            os.lseek(descriptor, position, os.SEEK_SET)

    def descriptor_limit() -> int:
        return 8192  # The C runtime's, which is fixed.

    def is_open_for_update(path: str) -> bool:
        """There is no need to know: Windows refuses to replace a file that Python has open."""
        return False

    @contextlib.contextmanager
    def locked(file: IO[Any]) -> Iterator[None]:
        msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
        try:
            yield
        finally:
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:
    import fcntl
    import resource

    HAS_PADDLE_PLUGIN = True
    EXECUTABLE_MAGIC = b"\x7fELF"

    def library_name(stem: str) -> str:
        return f"lib{stem}.so"

    def become(file: str | os.PathLike[str], arguments: Sequence[str]) -> NoReturn:
        """Replaces this process with a program. The first of `arguments` is its own name."""
        # Python ignores these signals, and the program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(file, list(arguments))

    def restore_sigpipe() -> None:
        """From now on a write to a closed pipe ends the process, as it does outside Python."""
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)

    def block_sigpipe() -> None:
        """On this thread, such a write only fails."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])

    def open_without_waiting(path: str) -> int:
        """Opens a file to read. A pipe would otherwise wait for a writer."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(descriptor, True)
        return descriptor

    def read_at(descriptor: int, size: int, offset: int) -> bytes:
        """One read, which leaves the position as it was."""
        return os.pread(descriptor, size, offset)

    def descriptor_limit() -> int:
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def is_open_for_update(path: str) -> bool:
        """Whether this process has the file open to read and write, as it has a temporary file.

        The program may then read a save back through that descriptor, which a new file would not
        reach.
        """
        try:
            target, descriptors = os.stat(path), os.listdir("/dev/fd")
        except (OSError, ValueError):
            return False
        for descriptor in map(int, descriptors):
            with contextlib.suppress(OSError):  # It has been closed meanwhile.
                access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
                if access == os.O_RDWR and os.path.samestat(os.fstat(descriptor), target):
                    return True
        return False

    @contextlib.contextmanager
    def locked(file: IO[Any]) -> Iterator[None]:
        """Holds a lock that other processes wait for."""
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing would not unlock it if another thread has forked meanwhile.
            fcntl.flock(file, fcntl.LOCK_UN)

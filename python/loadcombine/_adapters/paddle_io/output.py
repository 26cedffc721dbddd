"""The library's atomic file, as a Python file that raises what `open` and `write` would."""

import contextlib
import errno
import os
import pickle
from collections.abc import Iterator
from typing import Any

from loadcombine import _native
from loadcombine._errors import Error

# With these, writing in place may work.
_REFUSALS = (
    *(errno.EACCES, errno.EPERM, errno.EROFS),  # The folder is protected.
    *(errno.EBUSY, errno.EXDEV),  # The file is a mount point.
    *(errno.ENOSYS, errno.EOPNOTSUPP),  # The file system cannot rename, as on a mounted bucket.
)


class NotReplaceableError(Exception):
    """No new file can take the path's place. Nothing has changed."""


def _errno_of(error: Error) -> int | None:
    """A status keeps only the system's words for it."""
    return next((n for n in errno.errorcode if str(error).endswith(f": {os.strerror(n)}")), None)


def _os_error(error: Error, *path: str) -> OSError:
    number = _errno_of(error)
    return OSError(str(error)) if number is None else OSError(number, os.strerror(number), *path)


class _Writer:
    def __init__(self, file: _native.OutputFile) -> None:
        self._file = file

    def write(self, data: Any) -> None:
        try:
            self._file.write(pickle.PickleBuffer(data).raw())
        except Error as error:
            raise _os_error(error) from None


@contextlib.contextmanager
def atomic_file(path: str) -> Iterator[_Writer]:
    """The file takes the place of `path` once the block has ended well and it is on the disk."""
    try:
        file = _native.OutputFile(os.fsencode(path))
    except Error as error:
        if _errno_of(error) in (None, *_REFUSALS):
            raise NotReplaceableError(f"{path}: {error}") from None
        raise _os_error(error, path) from None

    with contextlib.closing(file):
        yield _Writer(file)
        try:
            file.commit()
        except Error as error:
            if _errno_of(error) in _REFUSALS and str(error).startswith("cannot replace"):
                raise NotReplaceableError(f"{path}: {error}") from None
            raise _os_error(error) from None

"""What `verify="all"` adds to each way of loading: the hashes of the model's files."""

import os
from dataclasses import dataclass
from typing import Literal

from loadcombine import _native
from loadcombine._errors import Error, warn_each
from loadcombine._options import Settings
from loadcombine._remote import is_url


@dataclass(frozen=True)
class FileHash:
    """One file, and one hash that it was compared with. A mismatch that shows damage is an error.

    Attributes:
        file: Its path.
        status: "outdated" if it differs from a hash that was only found, and may have been changed
            on purpose. "unreadable" if the model does not need it, and it is missing or will not
            open. The other attributes are None for that, and for "no_hash".
        origin: "hub_cache", "hub_download", "sums_file" or "lfs_pointer".
        origin_file: The blob, the metadata, the list or the pointer.
        algorithm: "sha256", "sha1", "git-sha1" or "git-sha256".
        expected: In hexadecimal digits, as is `actual`.
    """

    file: str
    status: Literal["matched", "no_hash", "outdated", "unreadable"]
    origin: str | None = None
    origin_file: str | None = None
    algorithm: str | None = None
    expected: str | None = None
    actual: str | None = None


def hash_checker(
    sums: str | os.PathLike[str] | None,
    settings: Settings,
    *,
    covers_folder: bool = False,
    keeps_structure: bool = False,
) -> _native.HashChecker:
    if is_url(sums):
        raise ValueError("sums takes a local file; download the list first")
    return _native.HashChecker(sums, covers_folder, settings.threads, keeps_structure)


class HashCheck:
    """Checks the hashes at the end of a `with` block that reads the model, if the settings ask.

    Attributes:
        checker: What to open the model with, or None if they do not.
        files: The result.
        is_delegated: Another rank of a group does the check.
    """

    def __init__(
        self,
        settings: Settings,
        sums: str | os.PathLike[str] | None = None,
        keeps_structure: bool = False,
    ) -> None:
        self.checker, self.sums, self.is_delegated = None, sums, False
        self.files: tuple[FileHash, ...] = ()
        if settings.verify == "all":
            self.checker = hash_checker(sums, settings, keeps_structure=bool(keeps_structure))

    def check(self, stacklevel: int) -> None:
        if self.checker is None or self.is_delegated:
            return
        files, messages = self.checker.check()
        self.files = tuple(FileHash(*fields) for fields in files)
        warn_each(messages, stacklevel=stacklevel)

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self.is_delegated:
            return
        if error is None:
            self.check(stacklevel=4)
        elif self.checker and isinstance(error, Error) and error.kind not in ("other", "changed"):
            self.checker.check()  # A damaged download is the cause that the caller should hear of.

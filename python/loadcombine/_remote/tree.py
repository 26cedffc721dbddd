"""The files around a URL."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import fsspec

from loadcombine._errors import Error
from loadcombine._remote.faults import Fault
from loadcombine._remote.file import RemoteFile
from loadcombine._remote.retries import Retries
from loadcombine._remote.store import Entry, Store, Version
from loadcombine._remote.urls import without_secrets

# The request that finds a file also fetches its header, or all of a small side file.
_HEAD_BYTES, _HEAD_BYTES_OF_OTHERS = 64 << 10, 32 << 10
_MAX_HEADS = 256
# A store that may not be listed answers 403 for what it does not have.
_ABSENT = (400, 401, 403, 404, 410)


def _store_of(system: Any, options: Mapping[str, Any]) -> Store:
    """A subclass may read in its own way, and so it is served like any other file system."""

    def rebuild(**changes: Any) -> Any:
        skips_cache = options.get("skip_instance_cache", False)
        return type(system)(**system.storage_options | changes, skip_instance_cache=skips_cache)

    name = f"{type(system).__module__}.{type(system).__name__}"
    if name == "fsspec.implementations.http.HTTPFileSystem":
        from loadcombine._remote.web import WebStore

        return WebStore(system, rebuild)
    if name == "s3fs.core.S3FileSystem":
        from loadcombine._remote.s3 import S3Store

        return S3Store(system, rebuild)
    return Store(system)


class RemoteTree:
    """It serves one opening of a model, and remembers what it has found. It is thread-safe.

    Attributes:
        path: The URL as messages show it, with no password and no query.
    """

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        system, self._target = fsspec.core.url_to_fs(url, **options)
        self._store, self._retries = _store_of(system, options), Retries()
        self._found: dict[str, Entry | Fault] = {}
        self._opened: dict[str, Version] = {}

        full: str = system.unstrip_protocol(self._target)
        self._prefix = full[: full.index("://") + 3]
        self._is_web = "http" in self._prefix
        address, mark, query = full.partition("?") if self._is_web else (full, "", "")
        self.path = without_secrets(address)

        # A password or a query is for one file, but an index is of no use without its shards.
        self._reaches_others = self.path == full or self.path.endswith(".json")
        # The Hugging Face Hub's links carry a query that grants nothing, so it is not passed on.
        is_public = self.path == address and query in ("", "download=true", "download=1")
        self._folder, self._real_folder = self.path.rpartition("/")[0], address.rpartition("/")[0]
        self._shared_query = "" if is_public else mark + query
        self._is_public = is_public

    def kind_of(self, path: str) -> str:
        """fsspec's "type" of the path, or "absent"."""
        target = self._resolve(path)
        found = None if target is None else self._find(target)
        return found.kind if isinstance(found, Entry) else "absent"

    def names_in(self, folder: str) -> list[str]:
        target = self._resolve(folder)
        if target is None:
            return []
        try:
            paths = self._retries.run(lambda: self._store.paths_in(target))
        except Fault as fault:
            raise fault.as_error("cannot list the folder") from None
        names = {path.rstrip("/").rpartition("/")[2] for path in paths}
        return sorted(name for name in names if unquote(name) not in ("", ".", ".."))

    def open(self, path: str) -> RemoteFile:
        target = self._resolve(path)
        if target is None:
            fault = Fault("this is not a file inside the model's folder", kind="missing")
            raise fault.as_error("cannot open")
        found = self._find(target)
        if isinstance(found, Fault):
            raise found.as_error("cannot open")
        is_dated = found.version.tag or found.version.date
        self._opened[path if is_dated else target] = found.version
        return RemoteFile(self._store, self._retries, found)

    def versions(self) -> list[tuple[str, Version]]:
        """Equal for two trees that have opened the same versions of the same files.

        A signature is left out, unless only the address tells a file. So it may hold a secret.
        """
        return sorted(self._opened.items())

    def read_whole(self) -> bytes:
        """The bytes of the file that the URL names."""
        try:
            file = self.open(self.path)
            data = bytearray(file.size)
            file.read(0, memoryview(data))
            file.check_unchanged()
        except Error as error:
            error.args = (f"{self.path}: {error}",)
            raise
        return bytes(data)

    def _resolve(self, path: str) -> str | None:
        """The store's name for a path, or None if this tree does not reach it."""
        if path == self.path:
            return str(self._target)
        # A variable's name may be part of `path`, and a web client would decode or cut it.
        own_part = path.removeprefix(self._folder)
        escapes_folder = self._is_web and (
            ".." in unquote(own_part).split("/") or re.search("[?#]", own_part)
        )
        if escapes_folder or not self._reaches_others or not path.startswith(self._prefix):
            return None
        if self._is_public:
            return path
        is_inside = path.startswith(self._folder + "/")
        return self._real_folder + own_part + self._shared_query if is_inside else None

    def _find(self, target: str) -> Entry | Fault:
        """A Fault is returned if it says that nothing is there, and raised as an Error if not."""
        if target not in self._found:
            head_bytes = _HEAD_BYTES_OF_OTHERS if len(self._found) < _MAX_HEADS else 1
            if target == self._target:
                head_bytes = _HEAD_BYTES
            found: Entry | Fault
            try:
                found = self._retries.run(lambda: self._store.stat(target, head_bytes))
            except Fault as fault:
                if fault.status not in _ABSENT:
                    raise fault.as_error("cannot open") from None
                found = fault
            self._found.setdefault(target, found)
        return self._found[target]

"""fsspec's file systems, in the form that the native readers call from their threads."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from loadcombine._errors import from_status

# What the stores change when a file does.
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified")


def is_url(source: object) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+.:-]+://", source) is not None


def _without_secrets(text: str) -> str:
    """Drops the password and the query of each web address."""
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/@\s]*@", "://", text))


@contextmanager
def _failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        # Over HTTP, fsspec reports a refused connection or a 403 as a missing file too.
        status = getattr(cause, "status", None if hasattr(cause, "host") else 404)
        is_missing = isinstance(error, FileNotFoundError) and status == 404
        detail = "there is no such file" if is_missing else f"{type(cause).__name__}: {cause}"
        kind = FileNotFoundError if is_missing else OSError
        raise kind(_without_secrets(f"{action}: {detail}")) from None


class RemoteFile:
    def __init__(self, system: Any, path: str) -> None:
        self._system, self._path = system, path
        with _failing_as("cannot open"):
            self._version = self._current_version()
            # All of the file, where its server gives no size or no ranges.
            self._whole: bytes | None = None if self._version[0] else system.cat_file(path)
        self.size: int = self._version[0] if self._whole is None else len(self._whole)

    def _current_version(self) -> list[Any]:
        self._system.invalidate_cache()
        info = self._system.info(self._path)
        return [info.get(key) for key in _VERSION_KEYS]

    def read(self, offset: int, count: int) -> bytes:
        if self._whole is None:
            with _failing_as("cannot read"):
                data: bytes = self._system.cat_file(self._path, start=offset, end=offset + count)
            if len(data) == self.size:
                self._whole = data
            elif len(data) == count:
                return data
            else:
                raise OSError(f"asked for {count} bytes at offset {offset}, and got {len(data)}")
        return self._whole[offset : offset + count]

    def check_unchanged(self) -> None:
        with _failing_as("cannot check the file"):
            version = self._current_version()
        if version != self._version:
            raise OSError("the file changed while it was being read; try again once it is written")


class RemoteTree:
    """The files around a URL.

    Attributes:
        path: The URL as messages show it. One with a password or a query, such as a signed URL,
            opens only its own file, and those parts are never shown.
    """

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        try:
            import fsspec
        except ImportError as error:
            raise ImportError("reading a URL needs fsspec: `pip install fsspec`") from error
        self._system, self._target = fsspec.core.url_to_fs(url, **(options or {}))
        full = self._system.unstrip_protocol(self._target)
        self.path = _without_secrets(full)
        self._is_alone = self.path != full
        self._prefix = full[: full.index("://") + 3]

    def _resolve(self, path: str) -> str | None:
        if path == self.path:
            return str(self._target)
        return path if not self._is_alone and path.startswith(self._prefix) else None

    def kind_of(self, path: str) -> str:
        """As fsspec's "type". Raising counts as absent, and `open` then tells why."""
        target = self._resolve(path)
        if target is None:
            return "absent"
        info = self._system.info(target)
        ends_in_a_name = urlsplit(info.get("url", path)).path[-1:] not in ("", "/")
        is_index_page = info.get("mimetype") == "text/html" and not ends_in_a_name
        return "directory" if is_index_page else str(info["type"])

    def names_in(self, folder: str) -> list[str]:
        target = self._resolve(folder)
        if target is None:
            return []
        is_web = self._prefix.startswith("http")
        with _failing_as("cannot list the folder"):
            paths = self._system.ls(target.rstrip("/") + "/" if is_web else target, detail=False)
        names = {(urlsplit(p).path if is_web else p).rstrip("/").rpartition("/")[2] for p in paths}
        return sorted(name for name in names if unquote(name) not in ("", ".", ".."))

    def open(self, path: str) -> RemoteFile:
        return RemoteFile(self._system, self._resolve(path) or path)

    def read_whole(self) -> bytes:
        """The URL's own file."""
        try:
            with _failing_as(f"{self.path}: cannot read"):
                return bytes(self._system.cat_file(self._target))
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError)
            raise from_status("UNAVAILABLE", str(error), is_missing) from None

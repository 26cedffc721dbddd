"""fsspec's file systems, in the form that the native readers call from their threads."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from loadcombine._errors import Error, error_of

# The keys of `info` that change when a file does, over all the stores.
_VERSION_KEYS = (
    "size", "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "last_modified",
    "blob_id", "Content-MD5", "Digest", "created", "modify", "modificationTime", "sha",
)  # fmt: skip


def is_url(source: object) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+.:-]+://", source) is not None


def _without_secrets(text: str) -> str:
    """Drops the password and the query of each web address."""
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/@\s]*@", "://", text))


def _status_of(error: Exception) -> int | None:
    """The HTTP status, or None if no answer came. fsspec reports most failures as missing files."""
    cause = error.__cause__ or error
    if isinstance(status := getattr(cause, "status", None), int):
        return status
    if isinstance(error, FileNotFoundError) and (cause is error or hasattr(cause, "response")):
        return 404
    return 403 if isinstance(error, PermissionError) else None


def _unavailable(kind: str, message: str) -> Error:
    return error_of(kind, _without_secrets(message), "UNAVAILABLE")


def _failure(action: str, error: Exception) -> Error:
    if _status_of(error) == 404:
        return _unavailable("missing", f"{action}: there is no such file")
    cause = error.__cause__ or error
    return _unavailable("other", f"{action}: {type(cause).__name__}: {cause}")


@contextmanager
def _failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise _failure(action, error) from None


class RemoteFile:
    def __init__(self, system: Any, path: str) -> None:
        self._system, self._path = system, path
        with _failing_as("cannot open"):
            self._version = self._current_version()
            # The whole file, if its server reports no size or ignores ranges.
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
                message = f"asked for {count} bytes at offset {offset}, and got {len(data)}"
                raise _unavailable("truncated" if len(data) < count else "other", message)
        return self._whole[offset : offset + count]

    def check_unchanged(self) -> None:
        with _failing_as("cannot check the file"):
            version = self._current_version()
        if version != self._version:
            message = "the file changed while it was being read; try again once it is written"
            raise _unavailable("changed", message)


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
        self._has_secrets = self.path != full
        self._prefix = full[: full.index("://") + 3]
        self._is_web = "http" in self._prefix
        self._versions: dict[str, list[Any]] = {}

    def _resolve(self, path: str) -> str | None:
        if path == self.path:
            return str(self._target)
        # A variable's name may be part of `path`, and a web client would decode or cut it.
        own_part = path.removeprefix(self.path.rpartition("/")[0])
        escapes_folder = self._is_web and (
            ".." in unquote(own_part).split("/") or re.search("[?#]", own_part)
        )
        return (
            None
            if self._has_secrets or escapes_folder or not path.startswith(self._prefix)
            else path
        )

    def kind_of(self, path: str) -> str:
        """fsspec's "type" of the path, or "absent"."""
        target = self._resolve(path)
        if target is None:
            return "absent"
        try:
            info = self._system.info(target)
        except Exception as error:
            # A store that may not be listed answers 403 for what it does not have.
            if _status_of(error) not in (400, 401, 403, 404, 410):
                raise _failure("cannot open", error) from None
            return "absent"
        ends_in_a_name = urlsplit(info.get("url", path)).path[-1:] not in ("", "/")
        is_index_page = info.get("mimetype") == "text/html" and not ends_in_a_name
        return "directory" if is_index_page else str(info["type"])

    def names_in(self, folder: str) -> list[str]:
        target = self._resolve(folder)
        if target is None:
            return []
        with _failing_as("cannot list the folder"):
            paths = self._system.ls(
                target.rstrip("/") + "/" if self._is_web else target, detail=False
            )
        names = {
            (urlsplit(p).path if self._is_web else p).rstrip("/").rpartition("/")[2] for p in paths
        }
        return sorted(name for name in names if unquote(name) not in ("", ".", ".."))

    def open(self, path: str) -> RemoteFile:
        target = self._resolve(path)
        if target is None:
            raise _unavailable(
                "missing", "cannot open: this is not a file inside the model's folder"
            )
        file = RemoteFile(self._system, target)
        is_dated = any(file._version[1:])
        self._versions[path if is_dated else target] = file._version
        return file

    def versions(self) -> list[tuple[str, object]]:
        """Equal for two trees that have opened the same versions of the same files.

        A signature is left out, unless only the address tells a file. So it may hold a secret.
        """
        return sorted(self._versions.items())

    def read_whole(self) -> bytes:
        """The bytes of the file that the URL names."""
        try:
            return bytes(self._system.cat_file(self._target))
        except Exception as error:
            raise _failure(f"{self.path}: cannot read", error) from None

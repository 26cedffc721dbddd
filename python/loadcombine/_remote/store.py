"""The requests that reading a model takes, and how any fsspec file system serves them."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault

# The keys of `info` that change when a file does, over all the stores.
_VERSION_KEYS = (
    "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "last_modified",
    "blob_id", "Content-MD5", "Digest", "created", "modify", "modificationTime", "sha",
)  # fmt: skip

# Consecutive pieces of a body. They are handed to the reading thread together, and never joined.
Chunks = list[bytes]
_HANDOVER_BYTES = 1 << 20


@dataclass(frozen=True)
class Version:
    """What an answer tells about the file that it came from. None is for what it leaves out."""

    size: int | None = None
    tag: object = None  # An ETag, or whatever else changes with the content.
    date: str | None = None


@dataclass
class Entry:
    """What is at a path.

    Attributes:
        kind: fsspec's "type", such as "file" or "directory".
        head: The file's first bytes, if they came with the answer.
        location: What the store keeps to reach the file faster next time.
    """

    path: str
    kind: str
    version: Version
    head: bytes = b""
    location: Any = None


# Called with an answer's version, before its body is read.
# It raises a Fault to refuse the answer.
Accept = Callable[[Version], None]


class RangesRefused(Fault):
    """The server did not answer with the range's own bytes."""

    def __init__(self) -> None:
        super().__init__("the server does not serve ranges")


class Store:
    """Each method makes one attempt, from any thread, and raises a Fault if that fails."""

    # Whether the same bytes may come with different tags.
    may_have_replicas = False

    def __init__(self, system: Any) -> None:
        self.system = system

    def stat(self, path: str, head_bytes: int) -> Entry:
        """The path's present state, with at most `head_bytes` of a file."""
        self.system.invalidate_cache()
        info = self._call("info", path)
        tag = [info.get(key) for key in _VERSION_KEYS]
        return Entry(path, str(info["type"]), Version(info.get("size"), tag))

    def check(self, entry: Entry, accept: Accept) -> None:
        """After the last read, looks for a change that the answers so far could not show."""
        accept(self.stat(entry.path, 1).version)

    def paths_in(self, folder: str) -> list[str]:
        self.system.invalidate_cache()
        return list(self._call("ls", folder, detail=False))

    def read(self, entry: Entry, offset: int, count: int, accept: Accept) -> Iterator[Chunks]:
        """Yields at most `count` bytes from `offset` on. A Fault may follow some of them."""
        data = self._call("cat_file", entry.path, start=offset, end=offset + count)
        if len(data) > count:
            raise RangesRefused
        yield [bytes(data)]

    def read_whole(self, entry: Entry, accept: Accept) -> bytes:
        return bytes(self._call("cat_file", entry.path))

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return waiting.call(partial(getattr(self.system, method), *arguments, **options))


class AsyncStore(Store):
    """One whose client runs on fsspec's event loop, and shows each answer's headers."""

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop: asyncio.AbstractEventLoop = self.system.loop
        return loop

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return waiting.run(self.loop, getattr(self.system, f"_{method}")(*arguments, **options))


def range_header(offset: int, count: int) -> str:
    return f"bytes={offset}-{offset + count - 1}"


def widen_socket_reads(response: Any) -> None:
    """asyncio reads 256 KiB at a time, and aiohttp's cost is mostly for each read."""
    transport = response.connection and response.connection.transport
    if hasattr(transport, "max_size"):  # Not with TLS, nor on Windows.
        transport.max_size = _HANDOVER_BYTES


def size_in(content_range: str | None, offset: int) -> int | None:
    """The file's size by a Content-Range header, which must start at `offset`."""
    if content_range is None:
        return None
    parts = re.fullmatch(r"bytes[ =](\d+)-\d+/(?:(\d+)|\*)", content_range.strip())
    if parts is None or int(parts[1]) != offset:
        raise Fault(f"asked for bytes from offset {offset}, and got {content_range[:60]!r}")
    return None if parts[2] is None else int(parts[2])


async def pass_on(
    read: Callable[[int], Awaitable[bytes]], count: int, emit: Callable[[Chunks], None]
) -> None:
    """Emits a body up to `count` bytes, and all that did arrive if it breaks off."""
    chunks: Chunks = []
    held = 0
    try:
        while count > 0 and (chunk := await read(min(count, _HANDOVER_BYTES))):
            chunks.append(chunk)
            count -= len(chunk)
            held += len(chunk)
            if held >= _HANDOVER_BYTES:
                emit(chunks)
                chunks, held = [], 0
    finally:
        if chunks:
            emit(chunks)


async def head_of(read: Callable[[int], Awaitable[bytes]], count: int) -> bytes:
    chunks: Chunks = []
    await pass_on(read, count, chunks.extend)
    return b"".join(chunks)

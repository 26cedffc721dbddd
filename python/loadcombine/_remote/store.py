"""The requests that reading a model takes, and how any fsspec file system serves them."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault
from loadcombine._remote.replay import Headers, NeedsClient, Replayer, SentRequest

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
        request: The last one that got a range of the file, if it may be replayed.
    """

    path: str
    kind: str
    version: Version
    head: bytes = b""
    request: SentRequest | None = None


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

    def read(self, entry: Entry, offset: int, out: memoryview, accept: Accept) -> Iterator[int]:
        """Fills the start of `out`, and yields each part's count. A Fault may follow some."""
        data = self._call("cat_file", entry.path, start=offset, end=offset + len(out))
        if len(data) > len(out):
            raise RangesRefused
        yield copy_chunks([data], out)

    def read_whole(self, entry: Entry, accept: Accept) -> bytes:
        return bytes(self._call("cat_file", entry.path))

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return waiting.call(partial(getattr(self.system, method), *arguments, **options))


class AsyncStore(Store):
    """One whose client runs on fsspec's event loop, and shows each answer's headers."""

    def __init__(self, system: Any) -> None:
        super().__init__(system)
        self._replayer = Replayer()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop: asyncio.AbstractEventLoop = self.system.loop
        return loop

    def read(self, entry: Entry, offset: int, out: memoryview, accept: Accept) -> Iterator[int]:
        if (request := entry.request) is not None:
            check = partial(self._check_range, offset, accept)
            try:
                yield from self._replayer.read(request, range_header(offset, len(out)), out, check)
                return
            except NeedsClient:
                pass
            except Fault as fault:
                # The place to which a redirect led may be down for good.
                if fault.status not in (None, 429, 503):
                    entry.request = None
                raise

        work = partial(self._read, entry, offset, len(out), accept)
        for chunks in waiting.stream(self.loop, work):
            count = copy_chunks(chunks, out)
            out = out[count:]
            yield count

    def read_whole(self, entry: Entry, accept: Accept) -> bytes:
        return waiting.run(self.loop, self._read_whole(entry, accept))

    def _check_range(self, offset: int, accept: Accept, headers: Headers) -> None:
        """Raises a Fault unless an answer with status 206 is the right one."""
        raise NotImplementedError

    async def _read(
        self, entry: Entry, offset: int, count: int, accept: Accept, emit: Callable[[Chunks], None]
    ) -> None:
        """Reads by the client, and records its request in the entry."""
        raise NotImplementedError

    async def _read_whole(self, entry: Entry, accept: Accept) -> bytes:
        raise NotImplementedError

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return waiting.run(self.loop, getattr(self.system, f"_{method}")(*arguments, **options))


def range_header(offset: int, count: int) -> str:
    return f"bytes={offset}-{offset + count - 1}"


def copy_chunks(chunks: Chunks, out: memoryview) -> int:
    """Returns their size. NumPy copies without the GIL, which the event loop needs."""
    done = 0
    for chunk in chunks:
        np.frombuffer(out, np.uint8, len(chunk), done)[:] = np.frombuffer(chunk, np.uint8)
        done += len(chunk)
    return done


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

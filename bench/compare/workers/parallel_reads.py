"""A file's bytes with no format in the way. Each of `depth` threads takes one share of them."""

import http.client
import mmap
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

SHARE_ALIGNMENT = 1 << 16
READ_BYTES = 4 << 20


def _in_shares(size: int, depth: int, read: Callable[[int, int], None]) -> None:
    share = -(-size // (depth * SHARE_ALIGNMENT)) * SHARE_ALIGNMENT
    with ThreadPoolExecutor(depth) as pool:
        list(pool.map(lambda start: read(start, min(start + share, size)), range(0, size, share)))


def _fresh_memory(size: int) -> memoryview:
    """It has room for a direct read to pass the end of the file."""
    memory = mmap.mmap(-1, -(-size // mmap.PAGESIZE) * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)


def request_ranges(url: str, depth: int) -> memoryview:
    """One request for the size, and then one for each share, straight into its place."""
    address = urlsplit(url)

    def request(start: int, into: memoryview) -> int:
        with closing(http.client.HTTPConnection(address.netloc)) as connection:
            target = url.partition(address.netloc)[2]
            wanted = f"bytes={start}-{start + len(into) - 1}"
            connection.request("GET", target, headers={"Range": wanted})
            response = connection.getresponse()
            if response.status != 206 or response.readinto(into) != len(into):
                raise OSError(f"{wanted} got a short answer, with status {response.status}")
            return int(response.headers["Content-Range"].rpartition("/")[2])

    size = request(0, memoryview(bytearray(1)))
    memory = _fresh_memory(size)

    def read(start: int, end: int) -> None:
        request(start, memory[start:end])

    _in_shares(size, depth, read)
    return memory[:size]


def _read_share(descriptor: int, start: int, end: int, place: Callable[[int], memoryview]) -> None:
    while start < end:
        rest = -(-(end - start) // mmap.PAGESIZE) * mmap.PAGESIZE
        count = os.preadv(descriptor, [place(start)[: min(rest, READ_BYTES)]], start)
        if not count:
            raise OSError(f"the file ends at {start}")
        start += count


def read_file(path: str, depth: int, is_direct: bool) -> memoryview:
    size = os.path.getsize(path)
    memory = _fresh_memory(size)

    def read(start: int, end: int) -> None:
        # The kernel reads ahead for each descriptor, so each share has its own.
        descriptor = os.open(path, os.O_RDONLY | (os.O_DIRECT if is_direct else 0))
        _read_share(descriptor, start, end, lambda offset: memory[offset:])
        os.close(descriptor)

    _in_shares(size, depth, read)
    return memory[:size]


def read_into_cache(path: str, depth: int) -> None:
    discarded = _fresh_memory(READ_BYTES)

    def read(start: int, end: int) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        _read_share(descriptor, start, end, lambda _: discarded)
        os.close(descriptor)

    _in_shares(os.path.getsize(path), depth, read)

"""S3, on the botocore client of s3fs.

s3fs's own reads hide the ETag, and drop a body that breaks off.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault
from loadcombine._remote.store import (
    Accept,
    AsyncStore,
    Chunks,
    Entry,
    RangesRefused,
    Version,
    head_of,
    pass_on,
    size_in,
)

# botocore allows 10 connections. Its first retry waits up to a second, it ignores Retry-After, and it
# does not cover the body. So it makes one attempt, unless the caller configures its retries.
_CONFIG = {"max_pool_connections": 128, "retries": {"total_max_attempts": 1}}


def _version_of(answer: dict[str, Any], offset: int) -> Version:
    content_range = answer.get("ContentRange")
    size = size_in(content_range, offset) if content_range else answer.get("ContentLength")
    return Version(size, answer.get("ETag") or answer.get("LastModified"))


class S3Store(AsyncStore):
    def __init__(self, system: Any, rebuild: Callable[..., Any]) -> None:
        """`rebuild` makes the file system again, with some of its options replaced."""
        own = rebuild(config_kwargs={**_CONFIG, **system.config_kwargs})
        if own is not system:
            own.retries = 1  # Each of our attempts would be five of its own.
        super().__init__(own)

    def stat(self, path: str, head_bytes: int) -> Entry:
        if not self.system.split_path(path)[1].strip("/"):
            return super().stat(path, head_bytes)  # A bucket.
        try:
            entry = waiting.run(self.loop, self._stat(path, head_bytes))
            if entry.version.size:
                return entry
        except Fault as fault:
            if fault.status == 404 and waiting.run(self.loop, self._has_keys_under(path)):
                return Entry(path, "directory", Version())
            if fault.status != 416:
                raise
        # It is an empty object, or the mark of a folder.
        is_folder = waiting.run(self.loop, self._has_keys_under(path))
        return Entry(path, "directory" if is_folder else "file", Version(0))

    def version_now(self, entry: Entry) -> None:
        """An object is replaced whole, and each answer has had the right ETag."""

    def read(self, entry: Entry, offset: int, count: int, accept: Accept) -> Iterator[Chunks]:
        return waiting.stream(self.loop, partial(self._read, entry, offset, count, accept))

    def read_whole(self, entry: Entry, accept: Accept) -> bytes:
        return waiting.run(self.loop, self._read_whole(entry, accept))

    async def _stat(self, path: str, head_bytes: int) -> Entry:
        async with self._get(path, Range=f"bytes=0-{head_bytes - 1}") as answer:
            head = await head_of(answer["Body"].read, head_bytes)
            return Entry(path, "file", _version_of(answer, 0), head)

    async def _has_keys_under(self, path: str) -> bool:
        bucket, key, _ = self.system.split_path(path)
        try:
            answer = await self.system._call_s3(
                "list_objects_v2",
                Bucket=bucket,
                Prefix=key.rstrip("/") + "/",
                Delimiter="/",
                MaxKeys=1,
            )
        except PermissionError:
            return False
        return bool(answer.get("Contents") or answer.get("CommonPrefixes"))

    async def _read(
        self, entry: Entry, offset: int, count: int, accept: Accept, emit: Callable[[Chunks], None]
    ) -> None:
        async with self._get(entry.path, Range=f"bytes={offset}-{offset + count - 1}") as answer:
            if offset > 0 and not answer.get("ContentRange"):
                raise RangesRefused
            accept(_version_of(answer, offset))
            await pass_on(answer["Body"].read, count, emit)

    async def _read_whole(self, entry: Entry, accept: Accept) -> bytes:
        async with self._get(entry.path) as answer:
            accept(_version_of(answer, 0))
            return bytes(await answer["Body"].read())

    @asynccontextmanager
    async def _get(self, path: str, **options: str) -> AsyncIterator[dict[str, Any]]:
        bucket, key, version_id = self.system.split_path(path)
        if version_id:
            options["VersionId"] = version_id
        answer = await self.system._call_s3("get_object", Bucket=bucket, Key=key, **options)
        try:
            yield answer
        finally:
            answer["Body"].close()

"""S3, on the botocore client of s3fs.

s3fs's own reads hide the ETag, and drop a body that breaks off.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault
from loadcombine._remote.replay import Headers, SentRequest
from loadcombine._remote.store import (
    Accept,
    AsyncStore,
    Chunks,
    Entry,
    RangesRefused,
    Version,
    head_of,
    pass_on,
    range_header,
    size_in,
)

# botocore allows 10 connections. Its first retry waits up to a second, it ignores Retry-After, and
# it does not cover the body. So it makes one attempt, unless the caller configures its retries.
_CONFIG = {"max_pool_connections": 128, "retries": {"total_max_attempts": 1}}
# The settings that only shape a request. Any other, such as `retries`, needs botocore.
_REQUEST_SETTINGS = {"max_pool_connections", "region_name", "s3", "signature_version", "user_agent"}
_REUSE_SECONDS = 60  # A signature is good for 15 minutes.

_Answer = tuple[Mapping[str, str], Callable[[int], Awaitable[bytes]]]  # Headers, and the body.


@dataclass
class _Signed:
    """A GetObject request as botocore sent it."""

    first_range: str
    expiry: float
    request: Any = None


_being_signed: ContextVar[_Signed | None] = ContextVar("being_signed", default=None)


def _add_range_after_signing(request: Any, **_: Any) -> None:
    """S3 does not need it signed, and so the request can be replayed with another."""
    if (signed := _being_signed.get()) is not None:
        request.headers["Range"] = signed.first_range
        signed.request = request


def _replayable(signed: _Signed, client: Any) -> SentRequest | None:
    """A proxy or a choice of certificates can come from options, the environment or a profile."""
    session, request = client._endpoint.http_session, signed.request
    if not session._verify or session._proxy_config.proxy_url_for(request.url):
        return None
    ca_file = None if session._verify is True else str(session._verify)
    return SentRequest(request.url, dict(request.headers), signed.expiry, ca_file)


def _version_of(headers: Mapping[str, str], offset: int) -> Version:
    size = size_in(headers.get("content-range"), offset)
    if "content-range" not in headers and "content-length" in headers:
        size = int(headers["content-length"])
    return Version(size, headers.get("etag"), headers.get("last-modified"))


class S3Store(AsyncStore):
    def __init__(self, system: Any, rebuild: Callable[..., Any]) -> None:
        """`rebuild` makes the file system again, with some of its options replaced."""
        own = rebuild(config_kwargs={**_CONFIG, **system.config_kwargs})
        if own is not system:
            own.retries = 1  # Each of our attempts would be five of its own.
        super().__init__(own)
        self._replays = set(system.config_kwargs) <= _REQUEST_SETTINGS

    def stat(self, path: str, head_bytes: int) -> Entry:
        if not self.system.split_path(path)[1].strip("/"):
            return super().stat(path, head_bytes)  # A bucket.
        try:
            entry = waiting.run(self.loop, self._stat(path, head_bytes))
            if entry.version.size != 0:
                return entry
        except Fault as fault:
            if fault.status == 404 and waiting.run(self.loop, self._has_keys_under(path)):
                return Entry(path, "directory", Version())
            if fault.status != 416:
                raise
        # It is an empty object, or the mark of a folder.
        is_folder = waiting.run(self.loop, self._has_keys_under(path))
        return Entry(path, "directory" if is_folder else "file", Version(0))

    def check(self, entry: Entry, accept: Accept) -> None:
        """An object is replaced whole, and each answer has had the right ETag."""

    async def _stat(self, path: str, head_bytes: int) -> Entry:
        entry = Entry(path, "file", Version())
        async with self._get_range(entry, range_header(0, head_bytes)) as (headers, read):
            entry.version, entry.head = _version_of(headers, 0), await head_of(read, head_bytes)
        return entry

    async def _has_keys_under(self, path: str) -> bool:
        bucket, key, _ = self.system.split_path(path)
        query = {"Prefix": key.rstrip("/") + "/", "Delimiter": "/", "MaxKeys": 1}
        try:
            answer = await self.system._call_s3("list_objects_v2", Bucket=bucket, **query)
        except PermissionError:
            return False
        return bool(answer.get("Contents") or answer.get("CommonPrefixes"))

    def _check_range(self, offset: int, accept: Accept, headers: Headers) -> None:
        accept(_version_of(headers, offset))

    async def _read(
        self, entry: Entry, offset: int, count: int, accept: Accept, emit: Callable[[Chunks], None]
    ) -> None:
        async with self._get_range(entry, range_header(offset, count)) as (headers, read):
            if offset > 0 and "content-range" not in headers:
                raise RangesRefused
            accept(_version_of(headers, offset))
            await pass_on(read, count, emit)

    async def _read_whole(self, entry: Entry, accept: Accept) -> bytes:
        answer = await self._get_object(entry.path)
        try:
            accept(_version_of(answer["ResponseMetadata"]["HTTPHeaders"], 0))
            return bytes(await answer["Body"].read())
        finally:
            answer["Body"].close()

    @asynccontextmanager
    async def _get_range(self, entry: Entry, byte_range: str) -> AsyncIterator[_Answer]:
        await self.system.set_session()
        client = await self.system.get_s3(self.system.split_path(entry.path)[0])

        client.meta.events.register(
            "before-send.s3.GetObject", _add_range_after_signing, unique_id=__name__
        )
        signed = _Signed(byte_range, time.monotonic() + _REUSE_SECONDS)
        _being_signed.set(signed)  # For this task alone.
        answer = await self._get_object(entry.path)
        if self._replays:
            entry.request = _replayable(signed, client)
        try:
            yield answer["ResponseMetadata"]["HTTPHeaders"], answer["Body"].read
        finally:
            answer["Body"].close()

    async def _get_object(self, path: str) -> Any:
        bucket, key, version_id = self.system.split_path(path)
        version = {"VersionId": version_id} if version_id else {}
        return await self.system._call_s3("get_object", Bucket=bucket, Key=key, **version)

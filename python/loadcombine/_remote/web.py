"""HTTP and HTTPS, on the aiohttp session of fsspec's file system.

fsspec's own calls hide the headers, which tell the version, and drop a body that breaks off.
"""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault, refusal
from loadcombine._remote.replay import CONNECT_SECONDS, SILENCE_SECONDS, Headers, SentRequest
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

# aiohttp's default bounds the whole request, which is long for a stall and short for a file.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS)
# The options that only shape a request. Any other, such as `ssl` or `proxy`, needs aiohttp.
_REQUEST_OPTIONS = {"allow_redirects", "auth", "cookies", "headers", "params"}


def _exact(url: str) -> URL:
    """Keeps the escapes as they are written, since a signature covers them."""
    if "%" not in url:
        return URL(url)
    parts = urlsplit(url)
    target = parts.path + (f"?{parts.query}" if parts.query else "")
    target = re.sub("%(?![0-9A-Fa-f]{2})", "%25", quote(target, safe="%/:?[]@!$&'()*+,;="))
    return URL(f"{URL(f'{parts.scheme}://{parts.netloc}')}{target}", encoded=True)


def _is_compressed(headers: Headers) -> bool:
    return headers.get("Content-Encoding", "").lower() not in ("", "identity")


def _version_with(size: int | None, headers: Headers) -> Version:
    return Version(size, _tag_of(headers.get("ETag")), headers.get("Last-Modified"))


def _version_of(response: aiohttp.ClientResponse, offset: int) -> Version:
    headers = response.headers
    if _is_compressed(headers):
        return _version_with(None, headers)
    if response.status == 206:
        return _version_with(size_in(headers.get("Content-Range"), offset), headers)
    return _version_with(response.content_length, headers)


def _kind_of(content_type: str | None, url: URL) -> str:
    """A folder shows as its index page."""
    return "directory" if content_type == "text/html" and url.path.endswith("/") else "file"


def _tag_of(etag: str | None) -> str | None:
    """Without the marks that servers add when they compress."""
    return re.sub(r'^W/|"|-(gzip|br|zstd)(?="?$)', "", etag) if etag else None


class WebStore(AsyncStore):
    may_have_replicas = True

    def __init__(self, system: Any, rebuild: Callable[..., Any]) -> None:
        """`rebuild` makes the file system again, with some of its options replaced."""
        given, session = system.storage_options, system.client_kwargs
        has_own_client = "get_client" in given
        defaults = {} if has_own_client else {"timeout": _TIMEOUT, "requote_redirect_url": False}
        super().__init__(rebuild(client_kwargs=defaults | session, encoded=True))
        self._connections_to_close = 0
        self._url_of = system.encode_url if "encoded" in given else _exact
        self._replays = not has_own_client and {*session, *system.kwargs} <= _REQUEST_OPTIONS

    def stat(self, path: str, head_bytes: int) -> Entry:
        return waiting.run(self.loop, self._stat(path, head_bytes))

    def check(self, entry: Entry, accept: Accept) -> None:
        """A server that has a file open may send bytes that were written after its headers."""
        if entry.version.tag is None and entry.version.date is None:
            return
        if entry.request is not None:
            with suppress(RangesRefused):
                sum(self.read(entry, 0, memoryview(bytearray(1)), accept))
                return
        now = waiting.run(self.loop, self._stat(entry.path, 1))
        self._offer(now.version, accept)

    def paths_in(self, folder: str) -> list[str]:
        page = str(self._url_of(folder.rstrip("/") + "/"))
        return [urlsplit(url).path for url in super().paths_in(page)]

    async def _stat(self, path: str, head_bytes: int) -> Entry:
        """A GET, since a signed URL refuses HEAD, and since the first bytes are needed next."""
        entry = Entry(path, "file", Version())
        try:
            async with self._get(entry, (0, head_bytes)) as response:
                entry.version = _version_of(response, 0)
                entry.kind = _kind_of(response.content_type, response.url)
                if _is_compressed(response.headers):
                    return entry
                entry.head = await head_of(response.content.read, head_bytes)
                if entry.version.size is not None or response.status != 206:
                    return entry
        except Fault as fault:
            if fault.status != 416:
                raise
        except aiohttp.ServerDisconnectedError:
            pass

        # The file is empty, or the server has mishandled the range. fsspec asks without one.
        info = await self.system._info(str(self._url_of(path)))
        version = _version_with(info["size"], info)
        kind = _kind_of(info.get("mimetype"), URL(info.get("url", path)))
        is_same = entry.version.tag in (None, version.tag) and entry.version.date in (
            None,
            version.date,
        )
        return Entry(path, kind, version, entry.head if is_same else b"")

    def _check_range(self, offset: int, accept: Accept, headers: Headers) -> None:
        if _is_compressed(headers):
            raise RangesRefused
        accept(_version_with(size_in(headers.get("Content-Range"), offset), headers))

    async def _read(
        self, entry: Entry, offset: int, count: int, accept: Accept, emit: Callable[[Chunks], None]
    ) -> None:
        async with self._get(entry, (offset, count)) as response:
            is_whole_file = offset == 0 and count == entry.version.size
            if _is_compressed(response.headers) or (response.status != 206 and not is_whole_file):
                raise RangesRefused
            self._offer(_version_of(response, offset), accept)
            await pass_on(response.content.read, count, emit)

    async def _read_whole(self, entry: Entry, accept: Accept) -> bytes:
        async with self._get(entry, None) as response:
            self._offer(_version_of(response, 0), accept)
            return bytes(await response.read())

    def _offer(self, version: Version, accept: Accept) -> None:
        """A load balancer may tie a connection to its replica, so each refusal ends one."""
        try:
            accept(version)
        except Fault:
            self._connections_to_close += 1
            raise

    @asynccontextmanager
    async def _get(
        self, entry: Entry, span: tuple[int, int] | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful answer for an offset and a count, or for the whole file."""
        response = await self._send(entry, span)
        async with response:
            if response.status not in (200, 203, 206):
                raise refusal(response.status, response.reason, response.headers)
            # `check` relies on a replay's answer, so that must tell the size.
            if self._replays and response.status == 206 and "Content-Range" in response.headers:
                url = response.url.with_user(None).with_fragment(None)
                entry.request = SentRequest(str(url), response.request_info.headers)
            yield response

    async def _send(self, entry: Entry, span: tuple[int, int] | None) -> aiohttp.ClientResponse:
        session: aiohttp.ClientSession = await self.system.set_session()
        options: dict[str, Any] = {**self.system.kwargs, "raise_for_status": False}
        options["headers"] = {"Accept-Encoding": "identity", **(options.get("headers") or {})}
        if span is not None:
            options["headers"]["Range"] = range_header(*span)
            options["auto_decompress"] = False  # A range of a compressed body cannot be decoded.
        if self._connections_to_close > 0:
            self._connections_to_close -= 1
            options["headers"]["Connection"] = "close"
        return await session.get(self._url_of(entry.path), **options)

"""Sending a file's request again for other ranges, with the body read straight into its place.

fsspec's clients pass every byte through one event loop and three copies, and botocore signs each
request there too. So a client makes only a file's first request, with all its knowledge of
credentials and redirects. Neither HTTP nor S3 ties a request to its Range header, so the reading
threads then send that same request by `http.client`, each on a connection of its own.
"""

import http.client
import io
import math
import os
import socket
import ssl
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault, fault_of, refusal

CONNECT_SECONDS, SILENCE_SECONDS = 10, 30
_NOT_REPLAYED = ("connection", "range")  # These headers were for the first request alone.

Headers = Any  # Each client has its own class, with a `get` that ignores case.


@dataclass(frozen=True)
class SentRequest:
    """A GET that succeeded, as it went out after any redirects."""

    url: str
    headers: Mapping[str, str | bytes]
    expiry: float = math.inf  # By time.monotonic.
    ca_file: str | None = None  # The certificates to trust in place of the system's.


class NeedsClient(Exception):
    """Only the store's own client can make this request, or explain why it fails."""


class _PollingSocket(io.RawIOBase):
    """Reads that end when the load is interrupted, or when the server has been silent too long."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock
        self._holder = sock.makefile("rb", 0)  # Keeps it open after an answer that ends it.

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, out: Any) -> int:
        deadline = time.monotonic() + SILENCE_SECONDS
        while True:
            waiting.poll()
            try:
                return self._sock.recv_into(out)
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise

    def close(self) -> None:
        self._holder.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: Any, *arguments: Any, **options: Any) -> None:
        polling: Any = _PollingSocket(sock)
        super().__init__(polling, *arguments, **options)


@cache
def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)


def _connect(request: SentRequest) -> http.client.HTTPConnection:
    scheme, host, *_ = urlsplit(request.url)
    connection: http.client.HTTPConnection
    if scheme == "https":
        context = _tls_context(request.ca_file)
        connection = http.client.HTTPSConnection(host, timeout=CONNECT_SECONDS, context=context)
    else:
        connection = http.client.HTTPConnection(host, timeout=CONNECT_SECONDS)
    connection.response_class = _Response
    waiting.call(connection.connect)
    connection.sock.settimeout(waiting.POLL_SECONDS)
    return connection


_Idle = dict[tuple[int, str, str], list[http.client.HTTPConnection]]  # By process and origin.


def _close_all(idle: _Idle) -> None:
    for connections in idle.values():
        for connection in connections:
            connection.close()


class Replayer:
    """It keeps its connections until it is dropped. It is thread-safe."""

    def __init__(self) -> None:
        self._idle: _Idle = {}
        self._can_connect = True
        weakref.finalize(self, _close_all, self._idle)

    def read(
        self,
        request: SentRequest,
        byte_range: str,
        out: memoryview,
        check: Callable[[Headers], None],
    ) -> Iterator[int]:
        """Fills the start of `out`, and yields the count of each part as it arrives.

        `check` gets the answer's headers before its body is read, and raises to refuse it.
        """
        if not self._can_connect or time.monotonic() > request.expiry:
            raise NeedsClient
        try:
            with self._answer(request, byte_range) as response:
                if response.status != http.client.PARTIAL_CONTENT:
                    fault = refusal(response.status, response.reason, response.headers)
                    raise fault if fault.is_transient else NeedsClient
                check(response.headers)

                # A call that fails does not tell what it had read, so none takes very much.
                done, step = 0, 1 << 20
                while done < len(out) and (count := response.readinto(out[done : done + step])):
                    done += count
                    yield count
        except (OSError, http.client.HTTPException) as error:
            raise Fault(str(fault_of(error)), is_transient=True) from None

    @contextmanager
    def _answer(self, request: SentRequest, byte_range: str) -> Iterator[http.client.HTTPResponse]:
        address = urlsplit(request.url)
        target = request.url.partition(address.netloc)[2]
        headers = {
            name: text
            for name, text in request.headers.items()
            if name.lower() not in _NOT_REPLAYED
        }
        idle = self._idle.setdefault((os.getpid(), address.scheme, address.netloc), [])

        while True:
            connection, is_new = self._take(idle, request)
            is_reusable = False
            try:
                try:
                    connection.request("GET", target, headers=headers | {"Range": byte_range})
                    response = connection.getresponse()
                except ConnectionError:
                    if is_new:
                        raise
                    continue  # The server had closed it while it was idle.
                with response:
                    yield response
                    is_reusable = response.length == 0 and not response.will_close
                return
            finally:
                if is_reusable:
                    idle.append(connection)
                else:
                    connection.close()

    def _take(
        self, idle: list[http.client.HTTPConnection], request: SentRequest
    ) -> tuple[http.client.HTTPConnection, bool]:
        """A connection, and whether it is new."""
        try:
            return idle.pop(), False
        except IndexError:
            pass
        try:
            return _connect(request), True
        except Fault:
            self._can_connect = False  # The client may trust other certificates, for example.
            raise NeedsClient from None

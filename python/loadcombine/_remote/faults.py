"""One description of a failed request, whichever client made it."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from loadcombine._errors import Error, error_of
from loadcombine._remote.urls import without_secrets

# Base classes in Python, aiohttp, botocore, requests and httpx, by name so that none is imported.
_CANNOT_CONNECT = {
    "ConnectionRefusedError", "gaierror", "SSLCertVerificationError", "ClientConnectorError",
    "EndpointConnectionError", "SSLError", "ConnectError",
}  # fmt: skip
_BROKEN_OFF = {
    "ConnectionError", "TimeoutError", "IncompleteRead", "ClientConnectionError",
    "ClientPayloadError", "HTTPClientError", "IncompleteReadError", "ResponseParserError",
    "Timeout", "ChunkedEncodingError", "TransportError",
}  # fmt: skip
_NO_RETRIES = " (reached max retries: 0)"  # botocore does not know of ours.


class Fault(Exception):
    """A request that failed.

    Attributes:
        status: The HTTP status or its equivalent, or None if no answer came.
        retry_after: The seconds that the server asked us to wait.
        is_transient: Whether the same request may yet succeed.
        cannot_connect: Whether the address was not found, refused us, or is not trusted.
        kind: That of the `Error` to raise.
    """

    def __init__(
        self,
        text: str,
        *,
        status: int | None = None,
        retry_after: float = 0,
        is_transient: bool = False,
        cannot_connect: bool = False,
        kind: str = "other",
    ) -> None:
        super().__init__("there is no such file" if status == 404 else text)
        self.status, self.retry_after, self.cannot_connect = status, retry_after, cannot_connect
        self.is_transient = is_transient or cannot_connect or _is_transient(status)
        self.kind = "missing" if status == 404 else kind

    def as_error(self, action: str) -> Error:
        return error_of(self.kind, without_secrets(f"{action}: {self}"), "UNAVAILABLE")


def _is_transient(status: int | None) -> bool:
    """501 and 505 say that the server will never understand the request."""
    return (
        status is not None and (status in (408, 429) or status >= 500) and status not in (501, 505)
    )


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    """Retry-After is a count of seconds or a date. A date is on the server's clock."""
    text = headers.get("retry-after", "").strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return float(text)
    end, now = (parsedate_tz(each) for each in (text, headers.get("date", "")))
    try:
        return max(0, mktime_tz(end) - (mktime_tz(now) if now else time.time())) if end else 0
    except (OverflowError, ValueError):
        return 0


def refusal(status: int, reason: str | None, headers: Any) -> Fault:
    """For a response that has no file in it."""
    text = f"HTTP {status} {reason or ''}".strip()
    return Fault(text, status=status, retry_after=_seconds_to_wait(headers))


def _answer_in(error: BaseException) -> tuple[int | None, Mapping[str, str]]:
    """The status and the headers of the response that a client's exception is about."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders", {})
    for holder in (error, response):
        for name in ("status", "status_code"):
            if isinstance(status := getattr(holder, name, None), int):
                return status, getattr(holder, "headers", None) or {}
    return None, {}


def fault_of(error: Exception) -> Exception:
    """A Fault for anything but a lack of memory."""
    if isinstance(error, Fault | MemoryError):
        return error
    # fsspec reports most failures as missing files, with the client's exception as the cause.
    is_translated = isinstance(error, FileNotFoundError) or type(error).__module__ == "builtins"
    cause = (is_translated and error.__cause__) or error
    status, headers = _answer_in(cause)
    if status is None and isinstance(error, PermissionError):
        status = 403
    if status is None and isinstance(error, FileNotFoundError):
        status = 404 if cause is error or hasattr(cause, "response") else None

    bases = {base.__name__ for base in type(cause).__mro__}
    return Fault(
        f"{type(cause).__name__}: {cause}".removesuffix(": ").replace(_NO_RETRIES, ""),
        status=status,
        retry_after=_seconds_to_wait(headers),
        is_transient=not bases.isdisjoint(_BROKEN_OFF),
        cannot_connect=not bases.isdisjoint(_CANNOT_CONNECT),
    )

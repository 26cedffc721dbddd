"""Reading one version of a file, over a link that may fail."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from loadcombine._errors import Error, error_of
from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault
from loadcombine._remote.retries import Backoff, Retries
from loadcombine._remote.store import Accept, Entry, RangesRefused, Store, copy_chunks
from loadcombine._remote.versions import FileChanged, OtherVersion, VersionGuard

_T = TypeVar("_T")


def _error_of(action: str, fault: Fault) -> Error:
    # 416 is for a range beyond the end, and so the file has shrunk.
    if isinstance(fault, FileChanged) or fault.status == 416:
        return error_of("changed", str(FileChanged()), "UNAVAILABLE")
    return fault.as_error(action)


class RemoteFile:
    """Any number of threads may use it at once. Failures are raised as `Error`."""

    def __init__(self, store: Store, retries: Retries, entry: Entry) -> None:
        self._store, self._retries, self._entry = store, retries, entry
        self._guard = VersionGuard(entry.version, store.may_have_replicas)
        # The file's first bytes. They are all of it once the server has refused a range.
        self._held = entry.head
        self._downloading = threading.Lock()
        # Each read over the link makes a new token, and a check covers the one at its start.
        self._last_read = self._last_checked = object()

        if not entry.version.size:
            try:
                self._held = self._request(partial(store.read_whole, entry))
            except Fault as fault:
                raise _error_of("cannot open", fault) from None
            self._last_read = object()
        self.size = entry.version.size or len(self._held)

    def read(self, offset: int, out: memoryview) -> None:
        """Fills `out`, on this thread alone. The range must lie within the file."""
        first, end = offset, offset + len(out)
        backoff, accept = Backoff(self._retries), self._guard.for_request()
        try:
            while offset < end:
                start = offset
                try:
                    for count in self._read_once(offset, out[offset - first :], accept):
                        offset += count
                    if offset == start:
                        text = f"asked for {end - offset} bytes at offset {offset}, and got none"
                        raise Fault(text, is_transient=True, kind="truncated")
                except OtherVersion:
                    pass
                except RangesRefused:
                    self._download()
                except Fault as fault:
                    if offset > start:
                        backoff.reset()
                    backoff.wait_after(fault)
        except Fault as fault:
            raise _error_of("cannot read", fault) from None

    def check_unchanged(self) -> None:
        last_read = self._last_read
        if last_read is self._last_checked:
            return
        try:
            self._request(partial(self._store.check, self._entry))
        except Fault as fault:
            raise _error_of("cannot check the file", fault) from None
        self._last_checked = last_read

    def _read_once(self, offset: int, out: memoryview, accept: Accept) -> Iterator[int]:
        if offset < len(self._held):
            yield copy_chunks([self._held[offset : offset + len(out)]], out)
            return
        try:
            yield from self._store.read(self._entry, offset, out, accept)
        finally:
            self._last_read = object()

    def _download(self) -> None:
        waiting.acquire(self._downloading)
        try:
            if len(self._held) < self.size:
                whole = self._request(partial(self._store.read_whole, self._entry))
                if len(whole) != self.size:
                    text = f"asked for {self.size} bytes, and got {len(whole)}"
                    raise Fault(text, kind="truncated" if len(whole) < self.size else "changed")
                self._held, self._last_read = whole, object()
        finally:
            self._downloading.release()

    def _request(self, request: Callable[[Accept], _T]) -> _T:
        """Repeats a request until the version that was opened answers it."""
        accept = self._guard.for_request()
        while True:
            with suppress(OtherVersion):
                return self._retries.run(lambda: request(accept))

"""A stream whose ranks share the reading, one batch of values at a time."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from loadcombine import _native
from loadcombine._errors import error_of
from loadcombine._ranks.failures import ClosedEarly, Failure
from loadcombine._ranks.threads import is_on_job_thread


class SharedStream:
    """Has the methods of a native stream.

    Its collectives run only inside `next` and `close`, and every rank's batches end at the same
    tensors. So ranks that take the same names may use the group for their own work in the loop.
    """

    def __init__(
        self,
        batch_ends: Sequence[int],
        load_batch: Callable[[int, int], list[Any]],
        leave: Callable[[BaseException | None], None],
        total_bytes: int,
    ) -> None:
        """`load_batch` takes a batch's number and its end. `leave` makes the last agreement."""
        self._batches = deque(enumerate(batch_ends))
        self._load_batch, self._leave = load_batch, leave
        self._values: deque[tuple[_native.Record, Any]] = deque()
        self._done, self._total = 0, total_bytes
        self._process = os.getpid()
        self._in_next, self._has_left = threading.Lock(), threading.Lock()
        self._is_closed = self._has_ended = False

    def next(self) -> tuple[_native.Record, Any] | None:
        if self._has_ended:
            return None
        if self._is_closed:
            raise ValueError("the stream is closed")
        if os.getpid() != self._process:
            message = "a stream cannot be read in a forked child"
            raise error_of("other", message, "FAILED_PRECONDITION")
        if not self._in_next.acquire(blocking=False):
            raise ValueError("the stream is already being read")
        try:
            return self._next_value()
        except BaseException as error:
            self._leave_once(error)
            raise
        finally:
            self._in_next.release()

    def close(self) -> None:
        """Ranks that close at the same point agree on that. One that reads on gets an error."""
        self._is_closed = True
        self._values = deque()
        if os.getpid() != self._process or sys.is_finalizing() or is_on_job_thread():
            return
        cause = sys.exc_info()[1]
        after = "" if cause is None else f", after {Failure.of(cause).message}"
        with suppress(Exception):
            self._leave_once(ClosedEarly(f"its stream was closed before the end{after}"))

    __del__ = close

    def progress(self) -> tuple[int, int | None]:
        return self._done, self._total

    def _next_value(self) -> tuple[_native.Record, Any] | None:
        values = self._values
        while not values and self._batches:
            values.extend(self._load_batch(*self._batches.popleft()))
            if not self._batches:
                self._leave_once(None)
        self._has_ended = not values
        if self._has_ended:
            return None
        self._done += values[0][0].nbytes
        return values.popleft()

    def _leave_once(self, error: BaseException | None) -> None:
        if self._has_left.acquire(blocking=False):
            self._leave(error)

"""Keeps the ranks of a group in step, and ends the call on all of them when one fails.

A call is a series of agreements. In each, every rank sends a value or its failure, and all stop at
the first that carries a failure. So a rank that fails, at whatever stage, owes the others exactly
one more agreement, and the group is left with no collective pending. A broadcast always follows an
agreement directly, with all that could fail done before it.

A rank that is busy, as with a download, joins an agreement every second to say so, and the others
then repeat theirs. So it hears of a failure soon, and the backend's time-out does not end a slow
load. That of Paddle's gloo is 30 seconds.

The collectives run on a thread of their own, where Ctrl-C cannot come between two of them.
"""

import pickle
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import numpy as np

from loadcombine._adapters.collectives import Collectives
from loadcombine._errors import error_of
from loadcombine._ranks.failures import Failure, error_of_ranks
from loadcombine._ranks.threads import JobThread

T = TypeVar("T")

HEARTBEAT_SECONDS = 1.0
_BUSY = "busy"

# A message this short goes with its length, in one collective.
_SHORT_BYTES = 120
_LENGTH_BYTES = 8


class Coordinator:
    """One rank's side of the agreements of one call.

    Attributes:
        error: What the call raises on this rank, once an agreement has ended it.
        on_failure: Called on any thread, when this rank fails or hears that another has.
    """

    def __init__(self, collectives: Collectives) -> None:
        self.collectives = collectives
        self.error: BaseException | None = None
        self.on_failure: Callable[[], None] = lambda: None
        self._own_failure: BaseException | None = None
        self._is_paused = False
        self._thread = JobThread(HEARTBEAT_SECONDS, self.say_busy)
        self.submit(collectives.attach_thread)

    # For the caller's thread.

    def submit(self, job: Callable[[], T]) -> Future[T]:
        return self._thread.submit(job)

    def gather(self, step: str, value: T) -> list[T]:
        return self.submit(lambda: self.agree(step, value)).result()

    def pause(self, step: str) -> None:
        """Makes an agreement, after which the group is the caller's until `resume` or `leave`."""
        self.submit(lambda: self._agree_and_pause(step)).result()

    def resume(self) -> None:
        self._is_paused = False

    def leave(self, error: BaseException | None) -> None:
        """Makes the last agreement. Raises the group's error, unless `error` should go on.

        Ctrl-C also waits for the other ranks to hear of it. A second one does not.
        """
        if error is not None:
            self.fail(error)
        last = self.submit(lambda: self._agree_and_pause("end"))
        self._thread.close()
        try:
            wait([last])
        except KeyboardInterrupt as interruption:
            if not isinstance(error, KeyboardInterrupt):
                self.fail(interruption)
                wait([last])
            raise
        self._thread.join()

        is_exit = error is not None and not isinstance(error, Exception)
        if self.error is not None and self.error is not error and not is_exit:
            raise self.error from self.error.__cause__

    # For any thread.

    def fail(self, error: BaseException) -> None:
        """The next agreement carries the first of these."""
        if self._own_failure is None:
            self._own_failure = error
        self.on_failure()

    # For jobs.

    def agree(self, step: str, value: T) -> list[T]:
        """Every rank's value for this step. Raises if any has failed, now or before."""
        answers = self._send(step, value)
        while any(found == _BUSY for found, _ in answers.values()):
            answers = self._send(step, value)

        (first, (expected, _)), *others = answers.items()
        for rank, (found, _) in others:
            if found != expected:
                calls = f"rank {first} is at {expected!r}, and rank {rank} at {found!r}"
                raise self.end_with(ValueError(f"the ranks must make the same call, but {calls}"))
        return [sent for _, sent in answers.values()]

    def say_busy(self) -> None:
        """Raises as `agree` does."""
        if not self._is_paused:
            self._send(_BUSY, None)

    def wait_until(self, is_ready: Callable[[float], object]) -> None:
        """`is_ready` waits for at most so many seconds."""
        while not is_ready(HEARTBEAT_SECONDS):
            self.say_busy()

    def collective(self, work: Callable[[], T]) -> T:
        """If a collective itself fails, as when a rank has died, no other is tried."""
        try:
            return work()
        except Exception as cause:
            message = f"a collective of the group failed: {type(cause).__name__}: {cause}"
            error = error_of("other", message, "UNAVAILABLE")
            error.__cause__ = cause
        raise self.end_with(self._own_failure or error)

    def end_with(self, error: BaseException) -> BaseException:
        """For what every rank has found at the same agreement. Returns `error`."""
        self.error = error
        self.on_failure()
        return error

    def _agree_and_pause(self, step: str) -> None:
        self.agree(step, None)
        self._is_paused = True

    def _send(self, step: str, value: object) -> dict[int, tuple[str, Any]]:
        """One agreement. Gives each step and value by its rank in the job."""
        if self.error is not None:
            raise self.error
        own = self._own_failure
        message = pickle.dumps((step, value if own is None else Failure.of(own)))
        received = self.collective(lambda: [*map(pickle.loads, self._all_gather(message))])

        answers = dict(zip(self.collectives.job_ranks, received, strict=True))
        failures = {rank: sent for rank, (_, sent) in answers.items() if isinstance(sent, Failure)}
        if failures:
            raise self.end_with(error_of_ranks(failures) if own is None else own)
        return answers

    def _all_gather(self, message: bytes) -> list[bytes]:
        def gather(data: bytes, size: int) -> list[bytes]:
            padded = np.frombuffer(bytearray(data[:size].ljust(size, b"\0")), np.uint8)
            return self.collectives.all_gather(self.collectives.stage(padded, is_sent=True))

        length = len(message).to_bytes(_LENGTH_BYTES, "little")
        heads = gather(length + message, _LENGTH_BYTES + _SHORT_BYTES)
        longest = max(int.from_bytes(head[:_LENGTH_BYTES], "little") for head in heads)
        if longest > _SHORT_BYTES:
            return gather(message, longest)
        return [head[_LENGTH_BYTES:] for head in heads]  # A pickle ignores what follows it.

"""When to repeat a request: exponential backoff with jitter, within a bound on the time."""

import math
import os
import random
import time
from collections.abc import Callable
from typing import TypeVar

from loadcombine._remote import waiting
from loadcombine._remote.faults import Fault

_T = TypeVar("_T")

_VARIABLE = "LOADCOMBINE_RETRY_SECONDS"
_DEFAULT_SECONDS = 30.0
# An address that has never answered is most likely mistyped.
_FIRST_CONTACT_SECONDS = 1.0
_FIRST_DELAY, _MAX_DELAY = 0.01, 4.0

_jitter = random.SystemRandom()  # Leaves the program's seeded generator alone.


def _bound_in_environment() -> float:
    text = os.environ.get(_VARIABLE) or str(_DEFAULT_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ValueError(f"{_VARIABLE} must be a number of seconds, not {text!r}")
    return seconds


class Retries:
    """The policy for all the requests to one store. It is thread-safe."""

    def __init__(self) -> None:
        self._seconds = _bound_in_environment()
        self._has_answered = False

    def bound_for(self, fault: Fault) -> float:
        self._has_answered |= fault.status is not None
        if fault.cannot_connect and not self._has_answered:
            return min(self._seconds, _FIRST_CONTACT_SECONDS)
        return self._seconds

    def run(self, request: Callable[[], _T]) -> _T:
        backoff = Backoff(self)
        while True:
            try:
                result = request()
            except Fault as fault:
                backoff.wait_after(fault)
            else:
                self._has_answered = True
                return result


class Backoff:
    """The failures in a row of one request."""

    def __init__(self, retries: Retries) -> None:
        self._retries = retries
        self.reset()

    def reset(self) -> None:
        self._failures, self._first_failure, self._delay = 0, 0.0, _FIRST_DELAY

    def wait_after(self, fault: Fault) -> None:
        """Returns when it is time to try again, or else raises the fault."""
        bound = self._retries.bound_for(fault)
        if not fault.is_transient:
            raise fault

        now = time.monotonic()
        if self._failures == 0:
            self._first_failure = now
        self._failures += 1
        left = self._first_failure + bound - now
        if left <= fault.retry_after:
            raise Fault(f"{fault} ({self._why_it_ends(fault, left)})", kind=fault.kind)

        waiting.sleep(max(fault.retry_after, min(left, self._delay * _jitter.uniform(0.5, 1))))
        self._delay = min(2 * self._delay, _MAX_DELAY)

    def _why_it_ends(self, fault: Fault, left: float) -> str:
        if left > 0:
            return f"it asks for a wait of {fault.retry_after:.0f} s, beyond {_VARIABLE}"
        return f"after {self._failures} attempt{'s' * (self._failures > 1)}"

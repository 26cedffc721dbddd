"""The contenders that start in Python: JOB FILE RECORDS. worker.py describes the protocol."""

import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

PAGE_BYTES = 4096


def touch_pages(tensors: Iterable[Any], count: int) -> None:
    """Reads a byte of every page of `count` arrays, or of tensors that NumPy can view."""
    arrays = [np.asarray(tensor) for tensor in tensors]
    if len(arrays) != count:
        raise SystemExit(f"got {len(arrays)} tensors of {count}")
    for array in arrays:
        array.reshape(-1).view(np.uint8)[::PAGE_BYTES].tobytes()


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    _result = work()  # Freed only after the clock is read.
    return time.perf_counter() - start


def serve(prepare: Callable[[], Callable[[], object]]) -> None:
    """`prepare` does what is not to be timed, and returns the call that is."""
    print("ready", flush=True)
    for _request in sys.stdin:
        print(_timed(prepare()), flush=True)

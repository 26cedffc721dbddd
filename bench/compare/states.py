"""The states that a machine can be in when a load starts. Each returns the times of its loads."""

import os
import subprocess
import time
from pathlib import Path

from compare.worker import Worker

# Longer than a virtual machine waits before it gives free memory back to its host.
REST_SECONDS = 4
WARM_UP_LOADS = 3
STEADY_LOADS = 5


class NotMeasurableError(Exception):
    pass


def _cache(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        block = bytearray(1 << 20)
        while file.readinto(block):
            pass


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    query = ["fincore", "--bytes", "--noheadings", "--output=RES", str(path)]
    if int(subprocess.check_output(query)) > path.stat().st_size // 100:
        raise NotMeasurableError("the file stays in the page cache")


def steady(worker: Worker, path: Path) -> list[float]:
    """The file is cached, and loads run back to back."""
    _cache(path)
    return [worker.run() for _ in range(WARM_UP_LOADS + STEADY_LOADS)][WARM_UP_LOADS:]


def rested(worker: Worker, path: Path) -> list[float]:
    """The file is cached, and this is the first load of a process on an idle machine."""
    _cache(path)
    time.sleep(REST_SECONDS)
    return [worker.run()]


def cold(worker: Worker, path: Path) -> list[float]:
    """The first load of a process, with the file dropped from the page cache."""
    _evict(path)
    return [worker.run()]

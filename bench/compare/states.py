"""The states that a machine can be in when a load starts. Each returns the times of its loads."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from compare.worker import NotMeasurableError, Worker

State = Callable[[Worker, Path], list[float]]

# Longer than a virtual machine waits before it gives free memory back to its host.
REST_SECONDS = 4
WARM_UP_LOADS = 3
STEADY_LOADS = 5
STEADY_SECONDS = 0.1  # Short loads are repeated until they add up to this.


def _cache(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        block = bytearray(1 << 20)
        while file.readinto(block):
            pass


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _evict(path: Path) -> None:
    _cache(path)  # So that all contenders find the same, however the one before them read.
    drop_from_cache(path)
    query = ["fincore", "--bytes", "--noheadings", "--output=RES", str(path)]
    if int(subprocess.check_output(query)) > path.stat().st_size // 100:
        raise NotMeasurableError("the file stays in the page cache")


def steady(worker: Worker, path: Path) -> list[float]:
    """The file is cached, and loads run back to back."""
    _cache(path)
    for _ in range(WARM_UP_LOADS):
        worker.run()
    seconds: list[float] = []
    while len(seconds) < STEADY_LOADS or sum(seconds) < STEADY_SECONDS:
        seconds.append(worker.run())
    return seconds


def rested(worker: Worker, path: Path) -> list[float]:
    """The file is cached, and this is the first load of a process on an idle machine."""
    _cache(path)
    time.sleep(REST_SECONDS)
    return [worker.run()]


def cold(worker: Worker, path: Path) -> list[float]:
    """The first load of a process, with the file just dropped from the page cache."""
    _evict(path)
    return [worker.run()]


def cold_and_rested(worker: Worker, path: Path) -> list[float]:
    """Both at once, as after a reboot."""
    _evict(path)
    time.sleep(REST_SECONDS)
    return [worker.run()]

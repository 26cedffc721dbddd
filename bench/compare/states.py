"""The states that a machine can be in when a load starts."""

import mmap
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from compare.worker import NotMeasurableError

Files = Sequence[Path]

# Longer than a virtual machine waits before it gives free memory back to its host.
REST_SECONDS = 4.0
MAX_CACHING_PASSES = 3


def _size(files: Files) -> int:
    return sum(path.stat().st_size for path in files)


def cached_share(files: Files) -> float:
    query = ["fincore", "--bytes", "--noheadings", "--output=RES", *map(str, files)]
    return min(1, sum(map(int, subprocess.check_output(query).split())) / max(_size(files), 1))


class Machine:
    """Its page cache, and how long its free memory has been idle."""

    def __init__(self, rest_seconds: float) -> None:
        self._rest_seconds = rest_seconds
        self.note_freed_memory()

    def note_freed_memory(self) -> None:
        self._idle_since = time.monotonic()

    def rest(self, _files: Files) -> None:
        time.sleep(max(0, self._idle_since + self._rest_seconds - time.monotonic()))

    def warm_memory(self, files: Files) -> None:
        """Uses and frees enough for the files' cache and their tensors. Otherwise a contender's
        time would depend on what the one before it has freed, and when."""
        with mmap.mmap(-1, 2 * _size(files) + 1, mmap.MAP_PRIVATE) as memory:
            memory.madvise(mmap.MADV_HUGEPAGE)
            memory[:: mmap.PAGESIZE] = bytes(len(range(0, len(memory), mmap.PAGESIZE)))

    def cache(self, files: Files) -> None:
        """A full cache may give up pages that were read only once, so this checks and repeats."""
        block = bytearray(1 << 20)
        for _ in range(MAX_CACHING_PASSES):
            if cached_share(files) == 1:
                return
            for path in files:
                with path.open("rb", buffering=0) as file:
                    while file.readinto(block):
                        pass
        if cached_share(files) < 0.99:
            raise NotMeasurableError("the file does not stay in the page cache")

    def drop(self, files: Files) -> None:
        for path in files:
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.note_freed_memory()

    def evict(self, files: Files) -> None:
        self.drop(files)
        if cached_share(files) > 0.01:
            raise NotMeasurableError("the file stays in the page cache")


Steps = tuple[Callable[[Machine, Files], None], ...]


@dataclass(frozen=True)
class State:
    name: str
    # A new process for each, after these steps. With several, their times are added up.
    starts: tuple[Steps, ...]
    warm_up_loads: int = 0
    loads: int = 1
    min_seconds: float = 0  # Short loads are repeated until they add up to this.


_COLD: Steps = Machine.evict, Machine.warm_memory

FIRST = State("first load", ((Machine.cache, Machine.rest),))
# For a job that takes next to no new memory, and so has no need to rest.
FIRST_IN_PLACE = State("first load", ((Machine.cache,),))
SECOND = State("second load", ((Machine.cache,),), warm_up_loads=1)
REPEATED = State("repeated load", ((Machine.cache,),), warm_up_loads=3, loads=5, min_seconds=0.1)
COLD = State("cold load", (_COLD,))
COLD_AND_IDLE = State("cold load on an idle machine", ((Machine.evict, Machine.rest),))
# The store reads the cached file, and its client has none of it.
REMOTE = State("first load from a store", ((Machine.cache, Machine.warm_memory),))
RESTARTS = State("a cold start and four restarts", (_COLD, *[(Machine.rest,)] * 4))

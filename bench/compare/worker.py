"""Drives one contender in a process of its own.

A worker prints "ready" once it has started up. For each line that it then reads, it does the work
once, frees the result, and prints the seconds that the work took.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO


class NotMeasurableError(Exception):
    pass


class Worker:
    def __init__(self, process: "subprocess.Popen[str]", log: IO[str]) -> None:
        self._process = process
        self._log = log
        self._reply()
        # Start-up may have used more than it kept. This sets the peak back to the present.
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        self._idle_bytes = self._memory("VmRSS")

    def run(self) -> float:
        assert self._process.stdin
        print(file=self._process.stdin, flush=True)
        return float(self._reply())

    def peak_bytes(self) -> int:
        """How far resident memory has risen since start-up."""
        return self._memory("VmHWM") - self._idle_bytes

    def _memory(self, field: str) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024

    def _reply(self) -> str:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            self._log.seek(0)
            last_words = self._log.read().strip().rpartition("\n")[2]
            raise NotMeasurableError(last_words or f"exit status {self._process.wait()}")
        return line


@contextmanager
def started(command: Sequence[str], variables: Mapping[str, str]) -> Iterator[Worker]:
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={**os.environ, **variables},
        ) as process,
    ):
        yield Worker(process, log)

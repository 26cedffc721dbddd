"""Drives one contender in a process of its own.

A worker prints "ready" once it has started up, and then answers each line that it reads:

    run      frees the last result, does the work once, and prints the seconds that the work took
    check    prints the digest of the last result, or "none" if that has no tensors
"""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path


class NotMeasurableError(Exception):
    pass


class Worker:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        """Returns while the process is still starting up."""
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**os.environ, **variables},
        )
        self._idle_bytes = self._idle_disk_bytes = 0

    def wait_until_ready(self) -> None:
        self._reply()
        # Start-up may have used more than it kept. This sets the peak back to the present.
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")
        self._idle_bytes = self._count("status", "VmRSS") * 1024
        self._idle_disk_bytes = self._count("io", "read_bytes")

    def run(self) -> float:
        return float(self._reply("run"))

    def digest(self) -> int | None:
        reply = self._reply("check")
        # The worker of an older build takes any request for a run, and answers with a time.
        return int(reply) if reply.isdigit() else None

    def peak_bytes(self) -> int:
        """How far resident memory has risen since start-up."""
        return self._count("status", "VmHWM") * 1024 - self._idle_bytes

    def disk_bytes(self) -> int:
        """How much has been read from the disk, and not from the page cache, since start-up."""
        return self._count("io", "read_bytes") - self._idle_disk_bytes

    def close(self) -> None:
        """Returns once the process has ended. It may be called again."""
        with contextlib.suppress(BrokenPipeError), self._process:
            self._log.close()

    def _count(self, file: str, field: str) -> int:
        text = Path(f"/proc/{self._process.pid}/{file}").read_text()
        return int(re.findall(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[0])

    def _reply(self, request: str | None = None) -> str:
        assert self._process.stdin
        assert self._process.stdout
        if request:
            with contextlib.suppress(BrokenPipeError):
                print(request, file=self._process.stdin, flush=True)

        line: str = self._process.stdout.readline()
        if not line:
            status = self._process.wait()
            self._log.seek(0)
            error = self._log.read().strip().rpartition("\n")[2]
            raise NotMeasurableError(error or f"exit status {status}")
        return line.strip()

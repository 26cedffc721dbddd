"""An indexed copy of the model, and the measurements that only it allows."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROCESSES = 8

HOLD = """
import sys, loadcombine
print(flush=True), input()
tensors = loadcombine.load(sys.argv[1], mode=sys.argv[2])
for tensor in tensors.values():
    tensor.reshape(-1).view("uint8")[::4096].sum()
print(flush=True), input()
"""


@contextmanager
def indexed_copy(command: Path, model: Path, program: str | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / model.name
        subprocess.run([command, "convert", model, copy], check=True, stdout=subprocess.DEVNULL)
        if program:
            shutil.copy(program, folder)
        yield copy


def _proportional_bytes(pid: int) -> int:
    """A page that n processes share counts one n-th for each."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss:\s*(\d+) kB", rollup, re.MULTILINE)[0]) * 1024


def bytes_held(model: Path, mode: str) -> int:
    """What memory rises by when PROCESSES processes each load the model and touch every page."""
    command = [sys.executable, "-c", HOLD, str(model), mode]
    with ExitStack() as stack:
        pipe = subprocess.PIPE
        processes = [
            stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0))
            for _ in range(PROCESSES)
        ]

        def total_when_ready() -> int:
            for process in processes:
                assert process.stdout
                process.stdout.readline()
            total = sum(_proportional_bytes(process.pid) for process in processes)
            for process in processes:
                assert process.stdin
                process.stdin.write(b"\n")
            return total

        before = total_when_ready()
        return total_when_ready() - before

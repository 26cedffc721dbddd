"""How much memory several processes take for one indexed model."""

import re
import subprocess
import sys
from contextlib import ExitStack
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

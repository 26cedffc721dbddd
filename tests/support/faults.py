"""The fault loop, for programs that run with tests/faults/faults.cc preloaded."""

import ctypes
import errno
import itertools
import os
import subprocess
import sys

from support.paths import BUILD, ROOT

LIBRARY = BUILD / "lib/libfaults_preloaded.so"
SHORT, KILL, FUSE = -1, -2, -4

# The calls, the effect, and the cause that an error must give. None where there may be no error.
READS = [
    (",pread,", errno.EIO, "Input/output error"),
    (",pread,", errno.EINTR, None),
    (",pread,", SHORT, None),
    (",pthread_create,", errno.EAGAIN, None),
]
WRITES = [
    (",write,pwrite,fsync,linkat,rename,", errno.ENOSPC, "No space left"),
    (",write,pwrite,fsync,", errno.EINTR, None),
    (",write,pwrite,", SHORT, None),
]


def counts_for(effect):
    """Once, and from then on. A call that is always interrupted would never end."""
    return 1, 50 if effect == errno.EINTR else 1 << 40


def outcomes(work, calls, effect):
    """What `work` returns or raises with each call struck in turn. Needs the library preloaded."""
    library = ctypes.CDLL(LIBRARY)
    library.faults_arm.argtypes = ctypes.c_char_p, ctypes.c_long, ctypes.c_long, ctypes.c_int
    for count in counts_for(effect):
        for first in itertools.count():
            library.faults_arm(calls.encode(), first, count, effect)
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            if library.faults_disarm() == 0:
                assert first > 0 or "pthread" in calls, f"{calls} is never called"
                break
            yield outcome


def is_preloaded():
    return str(LIBRARY) in os.environ.get("LD_PRELOAD", "")


def run_preloaded(request):
    """Runs the calling test again, in a process that has the library."""
    result = subprocess.run(
        [sys.executable, "-m", "pytest", request.node.nodeid],
        env={**os.environ, "LD_PRELOAD": f"{LIBRARY} {os.environ.get('LD_PRELOAD', '')}"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr

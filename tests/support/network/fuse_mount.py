"""A folder, mounted read-only through FUSE as if it were on a network file system.

with fuse_mount(folder, delay=0.03, rate=500e6) as mount:
    loadcombine.load(mount.path / "model.safetensors")
    print(mount.link.requests, mount.link.bytes_sent)
    mount.drop_cache()

Raises UnavailableError without libfuse, or where mounting is refused. See slow_mount.c.
"""

import atexit
import contextlib
import functools
import gc
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.network.link import Link, UnavailableError, serving
from support.page_cache import cached_share


@dataclass
class Mount:
    path: Path
    link: Link
    server: subprocess.Popen

    def drop_cache(self):
        """Makes every file cold, and zeroes the counters."""
        delay, self.link.delay = self.link.delay, 0
        for path in self.path.rglob("*"):
            if path.is_file() and path.stat().st_size > 0:
                _evict(path)
        self.link.delay = delay
        self.link.reset()


def _evict(path):
    """The kernel passes over pages that are in use, as by a read ahead that has not yet ended."""
    for _ in range(1000):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if cached_share(path) == 0:
            return
        gc.collect()  # An array that is no longer used may still map the file.
        time.sleep(0.01)
    raise AssertionError(f"{path} stays in the page cache")


@functools.cache
def _program():
    query = ["pkg-config", "--cflags", "--libs", "fuse3 >= 3.12"]
    flags = subprocess.run(query, capture_output=True, text=True, check=False)
    if flags.returncode or not shutil.which("fusermount3"):
        raise UnavailableError("libfuse 3.12 or later is not installed")
    source = Path(__file__).with_name("slow_mount.c")
    folder = tempfile.mkdtemp(prefix="slow-mount-")
    atexit.register(shutil.rmtree, folder)
    program = Path(folder, "slow_mount")
    subprocess.run(["cc", "-O1", source, "-o", program, *flags.stdout.split()], check=True)
    return program


@contextlib.contextmanager
def fuse_mount(folder, **settings):
    """The settings are the fields of `Link`, and all are 0 unless given.

    The mount is one connection, so `rate` caps all of its reads together. A read that fails gets
    EIO. Files that are added to the folder later appear in the mount.
    """
    with tempfile.TemporaryDirectory(prefix="mount-") as point:
        command = [_program(), Path(folder).resolve(), point]
        with serving(command, **settings) as (server, line, link):
            if line != "mounted":
                raise UnavailableError("mounting a FUSE file system is refused")
            try:
                yield Mount(Path(point), link, server)
            finally:
                # Lazily, since a file may still be mapped. This also works if the server is dead.
                subprocess.run(["fusermount3", "-u", "-z", point], check=True)

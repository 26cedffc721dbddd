"""A folder as a remote file system of fsspec's, which delays and counts its requests."""

import os
import threading
import time
from pathlib import Path

import fsspec


class Traffic:
    """What a store has been asked.

    Attributes:
        round_trips: The longest chain of requests in which each began after the one before ended.
        on_read: If set, it is called with each read's offset and size, before the answer.
    """

    def __init__(self, delay=0.0):
        self.delay, self.on_read = delay, None
        self.round_trips = self.requests = self.bytes = 0
        self._lock = threading.Lock()

    def request(self, size=0):
        with self._lock:
            depth = self.round_trips + 1
            self.requests += 1
            self.bytes += size
        time.sleep(self.delay)
        with self._lock:
            self.round_trips = max(self.round_trips, depth)


class CountingStore(fsspec.AbstractFileSystem):
    """Pass a `traffic` in the storage options. "counted:///tmp/a" is the file /tmp/a."""

    protocol, cachable, root_marker = "counted", False, "/"

    def __init__(self, traffic):
        super().__init__()
        self._traffic = traffic

    def info(self, path, **_):
        self._traffic.request()
        path = self._strip_protocol(path)
        status = Path(path).stat()
        kind = "directory" if Path(path).is_dir() else "file"
        return {"name": path, "type": kind, "size": status.st_size, "mtime": status.st_mtime_ns}

    def ls(self, path, **_):
        self._traffic.request()
        return [str(each) for each in Path(self._strip_protocol(path)).iterdir()]

    def cat_file(self, path, start=0, end=None, **_):
        with Path(self._strip_protocol(path)).open("rb") as file:
            size = (os.fstat(file.fileno()).st_size if end is None else end) - start
            self._traffic.request(size)
            if self._traffic.on_read is not None:
                self._traffic.on_read(start, size)
            return os.pread(file.fileno(), size, start)


fsspec.register_implementation(CountingStore.protocol, CountingStore, clobber=True)


def counted(path, delay=0.0):
    """The URL of a path, its Traffic, and the keyword arguments that a call needs for it."""
    traffic = Traffic(delay)
    return f"counted://{path}", traffic, {"storage_options": {"traffic": traffic}}

"""The settings and counters of a simulated link, in memory that is shared with its server.

store.link.delay = 0.002; store.link.reset(); ...; store.link.requests, store.link.bytes_sent
"""

import contextlib
import ctypes
import mmap
import subprocess
import tempfile
import threading


class UnavailableError(Exception):
    """This machine lacks a program or a permission. A test or a benchmark row is then skipped."""


class Link(ctypes.Structure):
    """The settings may change at any time. slow_mount.c declares the same fields."""

    _fields_ = (
        ("delay", ctypes.c_double),  # Seconds before each answer starts.
        ("rate", ctypes.c_double),  # Bytes a second for each connection; 0 is unlimited.
        ("failure_share", ctypes.c_double),  # Of all requests, from 0 to 1.
        ("seed", ctypes.c_int64),  # Selects which requests fail.
        ("pause_after", ctypes.c_int64),  # Unless 0, sending waits once this many bytes are sent.
        ("paused", ctypes.c_int64),  # Not 0 once it has had to wait.
        ("requests", ctypes.c_int64),
        ("bytes_sent", ctypes.c_int64),  # Of bodies.
        ("failures", ctypes.c_int64),
    )

    @classmethod
    def in_file(cls, path):
        with open(path, "r+b") as file:
            return cls.from_buffer(mmap.mmap(file.fileno(), ctypes.sizeof(cls)))

    def reset(self):
        """Zeroes the counters, which also restarts the sequence of failures."""
        self.requests = self.bytes_sent = self.failures = self.paused = 0

    @contextlib.contextmanager
    def midway(self, count, action):
        """Calls `action` when `count` more bytes have been sent, and sends nothing meanwhile."""
        done, errors = threading.Event(), []

        def watch():
            try:
                while not self.paused:
                    if done.wait(0.001):
                        raise AssertionError(f"no more than {count} bytes were asked for")
                action()
            except Exception as error:
                errors.append(error)
            finally:
                self.pause_after = 0

        self.paused, self.pause_after = 0, self.bytes_sent + count
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
        if errors:
            raise errors[0]


@contextlib.contextmanager
def serving(command, **settings):
    """Runs a server, and gives its process, its first line of output and its link.

    The server gets the link's file as its last argument, and prints a line once it is ready. It
    ends when its standard input does, so it cannot outlive a parent that is killed.
    """
    with tempfile.NamedTemporaryFile(prefix="link-") as file:
        file.write(bytes(Link(**settings)))
        file.flush()
        link = Link.in_file(file.name)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # In a session of its own, it does not get the Ctrl-C that is meant for its client.
        with subprocess.Popen([*command, file.name], start_new_session=True, **pipes) as process:
            try:
                yield process, process.stdout.readline().strip(), link
            finally:
                link.pause_after = 0
                process.terminate()

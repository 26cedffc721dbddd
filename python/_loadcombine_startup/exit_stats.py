"""Prints what each process has served as it ends."""

import atexit
import os
import sys

from _loadcombine_startup import switch
from _loadcombine_startup.imports import after_import

_at_fork: dict[str, dict[str, int]] = {}  # A forked child inherits its parent's counts.


def _print() -> None:
    for host, counts in switch.stats(only_served=True).items():
        before = _at_fork.get(host, {})
        own = {name: count - before.get(name, 0) for name, count in counts.items()}
        if any(own.values()):
            text = ", ".join(f"{name} {count}" for name, count in own.items())
            sys.stderr.write(f"loadcombine: process {os.getpid()}: {host}: {text}\n")
    _start_from_now()


def _start_from_now() -> None:
    _at_fork.update(switch.stats(only_served=True))


def _print_in_forked_workers() -> None:
    """They end without calling what atexit holds."""
    from multiprocessing import util

    util.register_after_fork(_print, lambda function: util.Finalize(None, function, exitpriority=0))


def print_at_exit() -> None:
    atexit.register(_print)
    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(after_in_child=_start_from_now)
    after_import("multiprocessing.util", _print_in_forked_workers)

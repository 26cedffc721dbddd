"""The command, run in this process so that it can read URLs through fsspec."""

from __future__ import annotations

import os
import signal
import sys
from typing import TYPE_CHECKING

from loadcombine import _native, _platform
from loadcombine._remote import open_tree
from loadcombine._remote.urls import without_secrets

if TYPE_CHECKING:
    from loadcombine._remote.tree import RemoteTree


def _restore_signals() -> None:
    """Ctrl-C and a closed pipe end the process, as they do the native program."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _platform.restore_sigpipe()


def _keep_sigpipe_from_sockets() -> None:
    """On the thread of fsspec's event loop, a broken pipe is only a dropped connection."""
    from fsspec.asyn import get_loop

    get_loop().call_soon_threadsafe(_platform.block_sigpipe)


def _open_url(url: bytes) -> tuple[RemoteTree | None, bytes]:
    try:
        tree = open_tree(os.fsdecode(url), None)
        _keep_sigpipe_from_sockets()
    except Exception as error:
        return None, os.fsencode(without_secrets(str(error)))
    return tree, os.fsencode(tree.path)


def main() -> None:
    _restore_signals()
    launcher = [os.fsencode(word) for word in (sys.executable, "-m", "loadcombine")]
    sys.exit(_native.run_command(launcher, [*map(os.fsencode, sys.argv[1:])], _open_url))


if __name__ == "__main__":
    main()

"""Hands over to the native command that the package carries."""

import os
import signal
import sys

from loadcombine._files import PACKAGE


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(PACKAGE / "bin" / "loadcombine", ["loadcombine", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""What the launchers share: their arguments, and becoming the program."""

import argparse
import os
import shutil
import sys

from loadcombine import _platform


def add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT [ARGUMENT ...]",
        help="a file, or a command on PATH such as uvicorn",
    )


def _is_for_python(name: str) -> bool:
    """Whether `python NAME` is meant: this exists, and is no binary or other language's script."""
    if os.path.isdir(name):
        return os.path.exists(os.path.join(name, "__main__.py"))
    if name.endswith(".py") or not (os.path.isfile(name) and os.access(name, os.R_OK | os.X_OK)):
        return os.path.exists(name)

    with open(name, "rb") as file:
        start = file.read(1024)
    if start.startswith(b"#!"):
        # For a long path, pip starts a script with a shell line that runs Python.
        first, _, rest = start.partition(b"\n")
        return b"python" in first or rest.startswith(b"'''exec'")
    return not start.startswith(_platform.EXECUTABLE_MAGIC)


def execute(program: list[str], is_module: bool) -> None:
    """Replaces this process. A fresh interpreter runs a script exactly as `python` would."""
    name = program[0]
    command = None
    if not is_module and not _is_for_python(name):
        command = name if os.path.isfile(name) else shutil.which(name)
    if command:
        file, arguments = command, program
    else:
        file, arguments = sys.executable, [sys.executable, *(["-m"] if is_module else []), *program]

    try:
        _platform.become(file, arguments)
    except OSError as error:
        raise SystemExit(f"loadcombine: cannot run {file}: {error.strerror}") from None

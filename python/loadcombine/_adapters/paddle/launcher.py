"""Runs a Python program, unchanged, with the Paddle plugin enabled in it and in its children."""

import argparse
import os
import re
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from loadcombine._adapters.paddle import build, plugin
from loadcombine._errors import Error
from loadcombine._options import MODES, check_choice


def _plainly_uses_paddle(name: str, is_module: bool) -> bool:
    """By the program's name, or the imports in its first file. It may use Paddle all the same."""
    if os.path.basename(name).startswith("paddle"):
        return True
    stem = name.replace(".", os.sep)
    files = [f"{stem}.py", f"{stem}/__main__.py"] if is_module else [name, shutil.which(name) or ""]
    for path in filter(os.path.isfile, files):  # Reading a pipe would use the script up.
        with suppress(OSError), open(path, "rb") as file:
            return bool(re.search(rb"\b(from|import)\s+([\w. ]+,\s*)*paddle", file.read(1 << 20)))
    return False


def _check_plugin(name: str, is_module: bool) -> None:
    """Builds and loads the plugin before the program starts, while it is still safe to exit."""
    wheel = build.find_paddle()
    if wheel is None:  # The program may extend sys.path, or run in another environment.
        message = f"{sys.executable} finds no Paddle, so the plugin has not been checked"
        print(f"loadcombine: warning: {message}", file=sys.stderr)
        return

    try:
        mode = os.environ.get("LOADCOMBINE_PADDLE_MODE") or "auto"
        check_choice("LOADCOMBINE_PADDLE_MODE", mode, MODES)
        build.check(build.build(wheel))
    except (Error, ValueError) as error:
        if _plainly_uses_paddle(name, is_module):
            raise SystemExit(f"loadcombine: {error}") from None
        message = f"if the program imports Paddle, it may not get the plugin: {error}"
        print(f"loadcombine: warning: {message}", file=sys.stderr)


def _execute(file: str, arguments: list[str]) -> None:
    # Python ignores these signals, and a command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(file, arguments)
    except OSError as error:
        raise SystemExit(f"loadcombine: cannot run {file}: {error.strerror}") from None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m loadcombine.paddle", description=__doc__)
    parser.add_argument(
        "--library", action="store_true", help="build the plugin and print its path"
    )
    parser.add_argument(
        "--stats", action="store_true", help="print a line for each load, and the counts at exit"
    )
    parser.add_argument("--mode", choices=MODES, help="as for loadcombine.paddle.enable")
    parser.add_argument("-m", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT [ARGUMENT ...]",
        help="a file, or a command on PATH such as uvicorn",
    )
    arguments = parser.parse_args()
    if arguments.library:
        try:
            print(plugin.library_path())
        except (Error, ImportError) as error:
            raise SystemExit(f"loadcombine: {error}") from None
        return
    if not arguments.program:
        parser.error("name a script to run")

    if arguments.mode:
        os.environ["LOADCOMBINE_PADDLE_MODE"] = arguments.mode
    name = arguments.program[0]
    _check_plugin(name, arguments.m)

    # A fresh interpreter runs the program exactly as `python` would.
    folders = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.environ["LOADCOMBINE_PADDLE"] = "stats" if arguments.stats else "on"
    if arguments.stats:
        os.environ["LOADCOMBINE_PADDLE_LOG"] = "1"
    if not arguments.m and not os.path.exists(name) and (command := shutil.which(name)):
        _execute(command, arguments.program)
    _execute(sys.executable, [sys.executable, *(["-m"] if arguments.m else []), *arguments.program])

"""Runs a Python program, unchanged, with the Paddle plugin enabled in it and in its children."""

import argparse
import os
import re
import shutil
import sys
from contextlib import suppress

from _loadcombine_startup import environment
from loadcombine import _launching
from loadcombine._adapters.paddle import build, plugin
from loadcombine._errors import Error
from loadcombine._options import MODES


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
    """Finds and loads the plugin before the program starts, while it is still safe to exit."""
    try:
        build.require_platform()
    except Error as error:
        raise SystemExit(f"loadcombine: {error}") from None
    wheel = build.find_paddle()
    if wheel is None:  # The program may extend sys.path, or run in another environment.
        message = f"{sys.executable} finds no Paddle, so the plugin has not been checked"
        print(f"loadcombine: warning: {message}", file=sys.stderr)
        return

    try:
        plugin.mode_of_environment()
        build.check(wheel, build.build(wheel))
    except (Error, ValueError) as error:
        if _plainly_uses_paddle(name, is_module):
            raise SystemExit(f"loadcombine: {error}") from None
        message = f"if the program imports Paddle, it may not get the plugin: {error}"
        print(f"loadcombine: warning: {message}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m loadcombine.paddle", description=__doc__)
    parser.add_argument(
        "--library", action="store_true", help="print the plugin's path, compiling it if need be"
    )
    parser.add_argument(
        "--stats", action="store_true", help="print a line for each load, and the counts at exit"
    )
    parser.add_argument("--mode", choices=MODES, help="as for loadcombine.paddle.enable")
    _launching.add_program(parser)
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
    _check_plugin(arguments.program[0], arguments.m)

    environment.add_sitecustomize()
    os.environ["LOADCOMBINE_PADDLE"] = "stats" if arguments.stats else "on"
    if arguments.stats:
        os.environ["LOADCOMBINE_PADDLE_LOG"] = "1"
    _launching.execute(arguments.program, arguments.m)

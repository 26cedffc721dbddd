"""Runs a Python program, unchanged, with the Paddle plugin enabled in it and in its children."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from loadcombine._adapters.paddle import plugin
from loadcombine._errors import Error
from loadcombine._options import MODES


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

    # A fresh interpreter runs the program exactly as `python` would.
    folders = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.environ["LOADCOMBINE_PADDLE"] = "stats" if arguments.stats else "on"
    if arguments.mode:
        os.environ["LOADCOMBINE_PADDLE_MODE"] = arguments.mode
    if arguments.stats:
        os.environ["LOADCOMBINE_PADDLE_LOG"] = "1"
    name = arguments.program[0]
    if not arguments.m and not os.path.exists(name) and (command := shutil.which(name)):
        os.execv(command, arguments.program)
    os.execv(sys.executable, [sys.executable, *(["-m"] if arguments.m else []), *arguments.program])

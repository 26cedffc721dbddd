"""Runs a Python program, unchanged, with the Paddle plugin enabled."""

import argparse
import atexit
import importlib.abc
import importlib.util
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import loadcombine.paddle as plugin
from loadcombine import Error


class EnableOnImport(importlib.abc.MetaPathFinder):
    """Waits for the program to import Paddle, since it may set Paddle's variables before that."""

    _searching = False

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if fullname != "paddle" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_enable(module: ModuleType) -> None:
                execute(module)
                try:
                    plugin.enable()
                except Error as error:  # The program might catch anything less, and go on unserved.
                    raise SystemExit(f"loadcombine: {error}") from None

            spec.loader.exec_module = execute_and_enable  # type: ignore[method-assign]
        return spec


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m loadcombine.paddle", description=__doc__)
    parser.add_argument(
        "--library", action="store_true", help="build the plugin and print its path"
    )
    parser.add_argument("--stats", action="store_true", help="print the plugin's counts at exit")
    parser.add_argument("-m", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT ...]")
    arguments = parser.parse_args()
    if arguments.library:
        try:
            return print(plugin.library_path())
        except (Error, ImportError) as error:
            raise SystemExit(f"loadcombine: {error}") from None
    if not arguments.program:
        parser.error("name a script to run")
    if not arguments.m and not os.path.exists(arguments.program[0]):
        parser.error(f"there is no {arguments.program[0]!r}")

    if arguments.stats:
        atexit.register(lambda: print(f"loadcombine: {plugin.stats()}", file=sys.stderr))
    sys.meta_path.insert(0, EnableOnImport())
    sys.argv = arguments.program
    if arguments.m:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

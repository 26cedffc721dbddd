"""Runs as each Python process under `python -m loadcombine.paddle` starts, from PYTHONPATH.

It imports no large package until the program imports Paddle, since the program may set variables
first that Paddle and NumPy read on import.
"""

import atexit
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any


def _enable() -> None:
    try:
        import loadcombine.paddle as plugin

        mode: Any = os.environ.get("LOADCOMBINE_PADDLE_MODE") or "auto"
        plugin.enable(mode)
    except Exception as error:
        # The launcher's check passed, so this process has another environment. It must go on: a
        # pool replaces a worker that dies as it starts, and then waits for ever.
        message = f"process {os.getpid()} uses Paddle's own loader: {error}"
        print(f"loadcombine: warning: {message}", file=sys.stderr)
        return

    if os.environ.get("LOADCOMBINE_PADDLE") == "stats":
        atexit.register(lambda: print(f"loadcombine: {plugin.stats()}", file=sys.stderr))


class _EnableOnImport(importlib.abc.MetaPathFinder):
    _searching = False

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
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
                _enable()

            spec.loader.exec_module = execute_and_enable  # type: ignore[method-assign]
        return spec


def _run_shadowed_sitecustomize() -> None:
    elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.environ.get("LOADCOMBINE_PADDLE"):
    sys.meta_path.insert(0, _EnableOnImport())
_run_shadowed_sitecustomize()

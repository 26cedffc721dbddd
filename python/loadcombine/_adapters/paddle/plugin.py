"""Loads the compiled plugin, and switches it on and off."""

import ctypes
import os
import threading
from pathlib import Path
from typing import cast

from loadcombine._adapters.paddle import build, shapes
from loadcombine._errors import error_of
from loadcombine._options import MODES, Mode, check_choice

_COUNTS = ("loads", "tensors", "bytes", "errors", "delegated", "dropped_tokens")
_lock = threading.RLock()
_plugin: ctypes.CDLL | None = None
_is_enabled = False


def is_enabled() -> bool:
    return _is_enabled


def mode_of_environment() -> Mode:
    """The mode for a program that does not call `enable` itself. ValueError for an unknown one."""
    mode = os.environ.get("LOADCOMBINE_PADDLE_MODE") or "auto"
    check_choice("LOADCOMBINE_PADDLE_MODE", mode, MODES)
    return cast(Mode, mode)


def library_path() -> str:
    """The plugin for the installed Paddle, for C++ programs to link or preload.

    Unless the package has one prebuilt for exactly this Paddle, the first call compiles it, which
    takes a C++ compiler and some seconds.

    Raises:
        loadcombine.Error: It cannot be built for this Paddle.
        ImportError: Paddle is not installed.
    """
    return str(build.build(build.import_paddle()))


def switch_on(library: Path, mode: Mode = "auto") -> None:
    global _plugin, _is_enabled
    import paddle

    if _plugin is None:
        try:
            # PyDLL keeps the GIL, so no other Python thread runs while Paddle is patched.
            _plugin = ctypes.PyDLL(str(library))
        except OSError as error:
            message = f"cannot serve Paddle {paddle.__version__}: {error}"
            raise error_of("unsupported", message) from error
        _plugin.loadcombine_paddle_enable.restype = ctypes.c_char_p
        _plugin.loadcombine_paddle_disable.restype = None
        _plugin.loadcombine_paddle_count.restype = ctypes.c_int64
    reason = _plugin.loadcombine_paddle_enable()
    if reason is not None:
        message = f"cannot serve Paddle {paddle.__version__}, as {reason.decode()}"
        raise error_of("unsupported", message)
    _plugin.loadcombine_paddle_set_mode(MODES.index(mode))
    shapes.install(_plugin)
    _is_enabled = True


def enable(mode: Mode = "auto") -> None:
    """Serves Paddle's predictor, jit.load, load_inference_model and load_combine op from now on.

    Calling it again only changes the mode. No other thread may be inside Paddle meanwhile.

    Args:
        mode: As in `loadcombine.load`. With "map", never save over a file that a model was loaded
            from: Paddle rewrites files in place.

    Raises:
        loadcombine.Error: This Paddle cannot be served, and has been left as it was.
        ImportError: Paddle is not installed.
    """
    check_choice("mode", mode, MODES)
    # Outside the lock: under the launcher, a thread that is importing Paddle calls this too.
    library = build.build(build.import_paddle())
    with _lock:
        switch_on(library, mode)


def disable() -> None:
    """Gives Paddle its own loaders back. What is loaded already stays valid.

    It does nothing unless the plugin is enabled. No other thread may be inside Paddle meanwhile.
    """
    global _is_enabled
    with _lock:
        _is_enabled = False
        if _plugin is not None:
            _plugin.loadcombine_paddle_disable()
            shapes.remove()


def stats() -> dict[str, int]:
    """Counts since the process began, in a new dict. Any thread may call this.

    `loads`, `tensors` and `bytes` are what the plugin served, and `errors` the loads that it
    refused. `delegated` counts loads left to Paddle, because they have no variables or their
    device is not served. `dropped_tokens` counts the tokens that NFD dropped from vocabularies.
    """
    if _plugin is None:
        return dict.fromkeys(_COUNTS, 0)
    return {name: _plugin.loadcombine_paddle_count(name.encode()) for name in _COUNTS}

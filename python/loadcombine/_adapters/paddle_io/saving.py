"""One call of `paddle.save`: Paddle's own code, with our file, our pickler and no copies."""

import inspect
import io
import pickle
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from paddle.framework import io as paddle_io
from paddle.framework import io_utils

from loadcombine._adapters.paddle_io.output import NotReplaceableError, atomic_file
from loadcombine._adapters.paddle_io.pickling import Pickler
from loadcombine._adapters.paddle_io.rebinding import Overlay, rebound
from loadcombine._adapters.paddle_io.sharing import view_of
from loadcombine._errors import LoadWarning
from loadcombine._platform import is_open_for_update


class Save:
    """With `snapshot`, tensors are copied first, as Paddle does, for a caller that changes them."""

    def __init__(self, snapshot: bool = False) -> None:
        self._snapshot = snapshot
        self.is_served = False

    def run(
        self, save: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        path = arguments[1] if len(arguments) > 1 else named.get("path")
        if isinstance(path, str) and is_open_for_update(path):
            return save(*arguments, **named)

        names = {
            "np": Overlay(np, array=self._array),
            "pickle": Overlay(pickle, Pickler=self._pickler, dump=self._dump),
            "_open_file_buffer": self._open,
            # Its decorator only checks for static mode, as its caller has.
            "_legacy_static_save": inspect.unwrap(paddle_io._legacy_static_save),
        }
        try:
            with rebound(save, (paddle_io, io_utils), names) as served:
                return served(*arguments, **named)
        except NotReplaceableError as error:
            self.is_served, reason = False, str(error)

        result = save(*arguments, **named)
        warnings.warn(f"{reason}; it was written in place, not atomically", LoadWarning, 4)
        return result

    def _array(self, value: Any, *arguments: Any, **named: Any) -> Any:
        view = None if arguments or named else view_of(value)
        if view is None:
            return np.array(value, *arguments, **named)
        return view.copy() if self._snapshot else view

    def _open(self, path: Any, mode: str) -> Any:
        if isinstance(path, str) and mode == "wb":
            self.is_served = True
            return atomic_file(path)
        return paddle_io._open_file_buffer(path, mode)

    def _pickler(self, file: Any, protocol: Any) -> pickle.Pickler:
        self.is_served |= type(file) is io.BytesIO  # A subclass may expect to be given bytes.
        return (Pickler if self.is_served else pickle.Pickler)(file, protocol)

    def _dump(self, obj: Any, file: Any, protocol: Any) -> None:
        self._pickler(file, protocol).dump(obj)

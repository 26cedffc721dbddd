"""The class that takes the place of `safetensors.safe_open`."""

import os
from typing import Any

from loadcombine import _platform
from loadcombine._adapters.host import Counts

# Not from the package itself, whose import of the original may be what has led here.
from loadcombine.safetensors._errors import SafetensorError
from loadcombine.safetensors._file import File, path_of
from loadcombine.safetensors._handle import safe_open as stand_in


def _can_spare_a_descriptor() -> bool:
    """Our handle keeps its file open, where the original's keeps only a mapping.

    So a program with thousands of handles has ours only until half of its descriptors are in use.
    """
    limit = _platform.descriptor_limit()
    try:
        os.fstat(limit // 2)  # The lowest free number is always taken first.
    except (OSError, OverflowError):
        return True
    return False


def _served_file(filename: Any, framework: Any, device: Any, backend: Any) -> File | None:
    """None for what the original must do. That includes its refusals, which then are its own."""
    if not _can_spare_a_descriptor():
        return None
    try:
        file = File(path_of(filename), framework, device, backend)
        file.check_mode()
    except (SafetensorError, OSError, TypeError):
        return None
    has_device = file.device == "cpu" or file.loads_onto_gpu
    return file if has_device and file.has_every_type() else None


def serving_class(original: type, counts: Counts) -> Any:
    """Calling it gives a handle of ours or of the original's, and both count as its instances."""

    class Either(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original | stand_in)

    def count(tensors: int, nbytes: int) -> None:
        counts.add(tensors=tensors, bytes=nbytes)

    class safe_open(stand_in, metaclass=Either):
        __doc__ = stand_in.__doc__
        _original = original
        _is_enabled = False

        def __new__(
            cls, filename: Any, framework: Any, device: Any = "cpu", *, backend: Any = "mmap"
        ) -> Any:
            file = _served_file(filename, framework, device, backend) if cls._is_enabled else None
            if file is None:
                counts.add(delegated=int(cls._is_enabled))
                return original(filename, framework, device, backend=backend)

            counts.add(loads=1)
            file.on_read = count
            # It is not of this class, so Python does not go on to call `__init__`.
            handle = object.__new__(stand_in)
            handle._file = file
            return handle

    safe_open.__module__, safe_open.__qualname__ = "safetensors", "safe_open"
    return safe_open

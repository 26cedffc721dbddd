"""What a pickled reader holds: the arguments that open its model again."""

import os
from dataclasses import dataclass, replace
from typing import Any

from loadcombine import _native
from loadcombine._devices import CudaDevice
from loadcombine._options import Settings, Shard
from loadcombine._remote import is_url
from loadcombine._sources import Opening, Source


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and not is_url(value)


def _absolute(path: Any) -> str:
    """Unlike os.path.abspath, this leaves ".." alone, which may follow a link."""
    name: str = os.fsdecode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


def _is_buffer(value: Any) -> bool:
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


@dataclass(frozen=True)
class Recipe:
    """The arguments of `open`.

    Attributes:
        source: None for a file object or a stream, which another process cannot open.
        fingerprint: Of the model as it was first opened.
    """

    source: Source
    opening: Opening
    settings: Settings
    only: str | list[str] | None
    shard: Shard | None
    fingerprint: int | None = None

    def pinned_to(self, model: _native.Model, fingerprint: int) -> "Recipe":
        """One that means this same model, whatever the working directory."""
        source, opening = self.source, self.opening
        if _is_path(source) and source != "-":
            # A hub name is no path, and leads to a file by its absolute one.
            if os.path.exists(source) or not os.path.isabs(model.first_file):
                source = _absolute(source)
        elif not is_url(source) and not _is_buffer(source):
            source = None
        if _is_path(opening.program):
            opening = replace(opening, program=_absolute(opening.program))
        return replace(self, source=source, opening=opening, fingerprint=fingerprint)

    def picklable(self) -> "Recipe":
        """One with its buffers copied. TypeError if it has no meaning in another process."""
        source, opening = self.source, self.opening
        if source is None:
            raise TypeError(
                "cannot pickle a reader of a file object or stream: open it by its path"
            )
        if isinstance(device := self.settings.device, CudaDevice) and device.stream:
            raise TypeError("cannot pickle a reader that has a CUDA stream")

        if not isinstance(source, str | os.PathLike | bytes):
            source = memoryview(source).tobytes()
        if isinstance(opening.program, memoryview):
            opening = replace(opening, program=opening.program.tobytes())
        return replace(self, source=source, opening=opening)

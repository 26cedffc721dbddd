"""The values that a combined file can hold beyond plain arrays and dicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class LoDArray(np.ndarray[Any, Any]):
    """A NumPy array with Paddle's sequence offsets, which `save` writes back.

    Arrays made from it, such as by `astype` or arithmetic, keep the LoD if they keep the shape.
    It shares the memory of the array that it is made from. The LoD is checked only by `save`.

    Attributes:
        lod: For each level, the cumulative offsets of its sequences.
    """

    lod: list[list[int]]

    def __new__(cls, array: ArrayLike, lod: Sequence[Sequence[int]]) -> "LoDArray":
        self = np.asarray(array).view(cls)
        self.lod = [list(level) for level in lod]
        return self

    def __array_finalize__(self, source: Any) -> None:
        self.lod = source.lod if isinstance(source, LoDArray) and source.shape == self.shape else []

    def __reduce__(self) -> tuple[Any, ...]:
        return LoDArray, (np.asarray(self), self.lod)


@dataclass
class SelectedRows:
    """Some rows of a tensor that is `height` rows tall: `value[i]` is row `rows[i]` of it.

    `value` is a tensor of any framework. The fields are checked only when it is saved.
    """

    rows: list[int]
    height: int
    value: Any


def to_bytes(text: str) -> bytes:
    """A name or token as a file holds it. Lone surrogates stand for bytes that are not UTF-8."""
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {text!r}")
    return text.encode(errors="surrogateescape")


def to_byte_pairs(metadata: Mapping[str, str] | None) -> list[tuple[bytes, bytes]]:
    return [(to_bytes(key), to_bytes(value)) for key, value in (metadata or {}).items()]

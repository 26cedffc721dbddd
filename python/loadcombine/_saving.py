"""Saving values as a combined file."""

import os
import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from loadcombine import _native
from loadcombine._errors import Error
from loadcombine._frameworks import from_any
from loadcombine._sources import Path
from loadcombine._values import SelectedRows


def _add_vocab(writer: _native.Writer, vocab: Mapping[Any, Any]) -> None:
    if not all(
        isinstance(token, str) and isinstance(id_, Integral) for token, id_ in vocab.items()
    ):
        raise TypeError("a nested dict must be a vocabulary, from str to int")
    ids = [int(id_) for id_ in vocab.values()]
    if not all(-(2**31) <= id_ < 2**31 for id_ in ids):
        raise ValueError("a vocabulary's ids must fit in 32 bits")
    writer.add_vocab([token.encode(errors="surrogateescape") for token in vocab], ids)


def save(
    tensors: Mapping[str, Any], path: Path, indexed: bool = False, *, fp16: bool = False
) -> None:
    """Writes a combined file atomically, byte for byte as Paddle would.

    Records are written in the mapping's order, and the file holds no names. A Paddle program
    expects them sorted by name, which is the order that `load` gives; names in another
    order get a warning.

    Args:
        tensors: NumPy arrays, Paddle or PyTorch tensors, and vocabularies as `dict[str, int]`. A
            `SelectedRows` must be the only value.
        path: The file to write. It holds the old content or the new, whatever fails.
        indexed: Must be False: files are written in Paddle's plain format.
        fp16: Cast floating-point tensors to float16.

    Raises:
        loadcombine.Error: The file cannot be written.
    """
    if indexed:
        raise ValueError("indexed must be False: only Paddle's plain format is written")
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a dict of tensors, not {type(tensors).__name__}")
    writer = _native.Writer()
    for key, value in tensors.items():
        try:
            if isinstance(value, Mapping):
                _add_vocab(writer, value)
            elif isinstance(value, SelectedRows):
                writer.add_selected_rows(value.rows, value.height, from_any(value.value))
            else:
                writer.add_tensor(from_any(value))
        except (Error, TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"cannot save {key!r}: {error}") from error
    keys = list(map(str, tensors))
    if keys != sorted(keys) and not all(key.isdigit() for key in keys):
        warnings.warn(
            "the names are not sorted and the file will not hold them, so a Paddle program would "
            "pair the records wrongly; pass dict(sorted(tensors.items()))",
            stacklevel=2,
        )
    writer.write(os.fspath(path), bool(fp16))

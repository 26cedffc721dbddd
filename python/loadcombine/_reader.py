"""Reading a model one value at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from loadcombine import _native
from loadcombine._devices import CudaDevice
from loadcombine._frameworks import CONVERTERS, Framework
from loadcombine._loading import Mode, Options, VocabMode, key_of
from loadcombine._sources import Program, Source, opened


class Reader(Mapping[str, Any]):
    """An open model, from `open`. Each lookup reads that value anew, and no other."""

    def __init__(self, model: _native.Model, options: Options) -> None:
        self._model: _native.Model | None = model  # Keeps a caller's buffer alive.
        self._records = {key_of(record, i): record for i, record in enumerate(model.index())}
        self._options = options

    def __getitem__(self, key: str) -> Any:
        record = self._record(key)
        return self._options.finish(record, self._read(record))

    def __contains__(self, key: object) -> bool:
        return key in self._records

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def slice(self, key: str) -> "TensorSlice":
        """A tensor that is not read until it is indexed."""
        if self._record(key).kind != "dense":
            raise TypeError(f"{key!r} is not a dense tensor")
        return TensorSlice(self, key)

    def close(self) -> None:
        """Lets go of the file. Values that were read stay valid."""
        self._records, self._model = {}, None

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _record(self, key: str) -> _native.Record:
        self._open_model()
        return self._records[key]

    def _read(self, record: _native.Record) -> Any:
        _held = self._open_model()  # Another thread may close the reader meanwhile.
        return self._options.read(record)[0][1]

    def _open_model(self) -> _native.Model:
        if self._model is None:
            raise ValueError("the reader is closed")
        return self._model


class TensorSlice:
    """Takes NumPy's indexing. An integer or slice in first place limits which rows are read.

    Attributes:
        shape: Of the whole tensor.
        dtype: As stored, by its NumPy name.
    """

    def __init__(self, reader: Reader, key: str) -> None:
        self._reader, self._key = reader, key
        self.shape = tuple(reader._record(key).shape)
        self.dtype = reader._record(key).dtype

    def __getitem__(self, index: Any) -> Any:
        record = self._reader._record(self._key)
        parts = list(index) if isinstance(index, tuple) else [index]
        first = parts[0] if parts and self.shape else None
        if isinstance(first, slice):
            rows = range(self.shape[0])[first]
            begin, last = sorted((rows[0], rows[-1])) if rows else (0, -1)
            record, parts[0] = record.rows(begin, last + 1), slice(None, None, rows.step)
        elif isinstance(first, int | np.integer) and not isinstance(first, bool):
            if not -self.shape[0] <= first < self.shape[0]:
                raise IndexError(f"{self._key!r} has {self.shape[0]} rows, and no row {first}")
            row = int(first) % self.shape[0]
            record, parts[0] = record.rows(row, row + 1), 0
        tensor: _native.Tensor = self._reader._read(record)

        # Elements are picked as opaque bytes, so that NumPy need not know the dtype.
        data = np.frombuffer(memoryview(tensor), np.uint8)
        size = data.size // max(1, int(np.prod(tensor.shape))) or 1
        picked = np.asarray(np.ndarray(tensor.shape, f"V{size}", data)[tuple(parts)], order="C")
        result = _native.wrap(picked.reshape(-1).view(np.uint8), tensor.dtype, picked.shape, [])
        return CONVERTERS[self._reader._options.framework](result)


def open(
    path: Source,
    fp16: bool = False,
    device: str | CudaDevice = "cpu",
    mode: Mode = "auto",
    framework: Framework = "numpy",
    *,
    program: Program = None,
    vocab: VocabMode = "nfd",
    threads: int = 0,
) -> Reader:
    """Checks a model's headers, and gives a mapping that reads values on demand.

    The arguments are those of `load`, but values can be read only from a file on disk or from
    memory, not from a pipe or another stream.
    """
    options = Options(fp16, device, mode, framework, vocab, threads)
    with opened(path, program) as model:
        return Reader(model, options)

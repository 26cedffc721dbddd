"""Loading a whole model."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from loadcombine import _native
from loadcombine._devices import CudaDevice, open_gpu
from loadcombine._errors import LoadWarning
from loadcombine._frameworks import CONVERTERS, Framework
from loadcombine._sources import Program, Source, opened
from loadcombine._values import SelectedRows

Mode = Literal["auto", "copy"]
VocabMode = Literal["nfd", "exact"]
Progress = Callable[[int, int | None], object]


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def check_mode(mode: str) -> None:
    check_choice("mode", mode, ("auto", "copy"))


def key_of(record: _native.Record, position: int) -> str:
    return str(position) if record.name is None else record.name


@dataclass
class Options:
    """What `load` and `open` share."""

    fp16: bool
    device: str | CudaDevice
    mode: Mode
    framework: Framework
    vocab: VocabMode
    threads: int
    gpu: _native.Gpu | None = field(init=False)

    def __post_init__(self) -> None:
        check_mode(self.mode)
        check_choice("framework", self.framework, CONVERTERS)
        check_choice("vocab", self.vocab, ("nfd", "exact"))
        if self.threads < 0:
            raise ValueError("threads must not be negative")
        self.gpu = open_gpu(self.device)
        if self.gpu is not None and self.framework == "numpy":
            raise ValueError(
                'NumPy cannot hold GPU memory: pass framework="torch", "paddle" or "dlpack"'
            )

    def read(
        self, what: _native.Model | _native.Record, progress: Progress | None = None
    ) -> list[tuple[_native.Record, Any]]:
        return what.load(self.gpu, bool(self.fp16), self.vocab == "exact", self.threads, progress)

    def finish(self, record: _native.Record, value: Any) -> Any:
        """Turns a native value into what the caller gets."""
        convert = CONVERTERS[self.framework]
        if record.kind == "dense":
            return convert(value)
        if record.kind == "selected_rows":
            return SelectedRows(value[0], value[1], convert(value[2]))
        tokens, dropped = value
        if dropped:
            examples = ", ".join(f"{token[:40]!r} ({why})" for token, _, why in dropped[:3])
            advice = '; vocab="exact" keeps tokens as stored' if self.vocab == "nfd" else ""
            message = f"{record.describe()}: dropped {len(dropped)} of its tokens: {examples}"
            warnings.warn(message + advice, LoadWarning, stacklevel=3)
        return tokens


def load(
    path: Source,
    fp16: bool = False,
    device: str | CudaDevice = "cpu",
    mode: Mode = "auto",
    framework: Framework = "numpy",
    *,
    program: Program = None,
    vocab: VocabMode = "nfd",
    threads: int = 0,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Loads all of a model, or raises. Other threads run meanwhile, and Ctrl-C stops it.

    Args:
        path: The parameter file, the program, their prefix or their folder; "-" for standard
            input; a bytes-like object that holds the parameters; or a binary file object, which is
            read from its position to its end.
        fp16: Cast floating-point tensors to float16.
        device: "cpu", "cuda:N", or a `CudaDevice` with a stream and an allocator of your own. A GPU
            needs a framework other than NumPy. Vocabularies stay on the host.
        mode: "auto" or "copy"; both read into memory that the tensors own.
        framework: What tensors come back as. "dlpack" gives objects that any `from_dlpack` takes.
        program: The program that names the records, as a path or as bytes. By default one is
            looked for beside a path; False uses none.
        vocab: "nfd" normalises tokens as Paddle does, and "exact" keeps them as stored.
        threads: At most this many; 0 chooses by the CPUs that the process may use.
        progress: Called as `progress(done, total)` with bytes, about every 50 ms and at the end.
            For a stream, `total` is None until then. What it raises ends the load.

    Returns:
        The values in file order, under their names or else under "0", "1" and so on. Tensors are
        writable and own their memory. A vocabulary is a `dict[str, int]`.

    Raises:
        loadcombine.Error: The model is missing, damaged, or not what its program describes.
    """
    options = Options(fp16, device, mode, framework, vocab, threads)
    with opened(path, program) as model:
        pairs = options.read(model, progress)
    if progress is not None:
        total = sum(record.nbytes for record, _ in pairs)
        progress(total, total)
    values = {}
    for position, (record, value) in enumerate(pairs):
        values[key_of(record, position)] = options.finish(record, value)
    return values

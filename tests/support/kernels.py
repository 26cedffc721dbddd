"""Our kernels and Paddle's behind one interface. differential/listing.h describes the protocol.

A vocabulary is a dict from str to int.
"""

import ctypes
import re
import subprocess
import sysconfig
from pathlib import Path

from support.paths import BIN, ROOT
from support.records import CODES, Tensor

NAMES = {code: name for name, code in CODES.items()}


class KernelError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def _counted(numbers):
    return [len(numbers), *numbers]


def _line_of(item):
    if isinstance(item, dict):
        entries = ([*_counted([ord(c) for c in token]), id_] for token, id_ in item.items())
        return ["v", len(item), *(number for entry in entries for number in entry)]
    levels = [number for level in item.lod for number in _counted(level)]
    return [
        "d",
        CODES[item.dtype],
        *_counted(item.shape),
        len(item.lod),
        *levels,
        *_counted(item.payload),
    ]


def _item_of(line):
    numbers = map(int, line.split()[1:])

    def counted():
        return [next(numbers) for _ in range(next(numbers))]

    if line.startswith("v"):
        return {"".join(map(chr, counted())): next(numbers) for _ in range(next(numbers))}
    dtype, shape = NAMES[next(numbers)], counted()
    lod = [counted() for _ in range(next(numbers))]
    return Tensor(dtype, shape, bytes(counted()), lod)


class Kernels:
    def __init__(self, folder):
        self._file = folder / "model.pdiparams"
        self._listing = folder / "listing.txt"

    def load(self, data, kinds, fp16=False, memory=False):
        self._file.write_bytes(data)
        self._run(["load", self._file, self._listing, int(fp16), int(memory), kinds])
        return [_item_of(line) for line in self._listing.read_text().splitlines()]

    def save(self, items, fp16=False, memory=False):
        self._listing.write_text("".join(" ".join(map(str, _line_of(i))) + "\n" for i in items))
        self._file.unlink(missing_ok=True)
        self._run(["save", self._file, self._listing, int(fp16), int(memory)])
        return self._file.read_bytes()


class Ours(Kernels):
    def _run(self, words):
        result = subprocess.run(
            [BIN / "kernel_driver", *map(str, words)], capture_output=True, text=True
        )
        assert not result.stderr
        if result.returncode != 0:
            raise KernelError(result.stdout.split(":")[0], result.stdout)

    def resave(self, model):
        self._run(["resave", model, self._file])
        return self._file.read_bytes()


class Paddles(Kernels):
    ABSEIL_CODES = (
        ("InvalidArgument", "INVALID_ARGUMENT"),
        ("Unavailable", "UNAVAILABLE"),
        ("Unimplemented", "UNIMPLEMENTED"),
        ("PreconditionNotMet", "FAILED_PRECONDITION"),
    )

    def __init__(self, folder):
        import paddle

        paddle.disable_signal_handler()  # It can turn a crash into a hang.
        super().__init__(folder)
        wheel = Path(paddle.__file__).parent
        includes = [wheel / "include", wheel / "include/third_party", sysconfig.get_path("include")]
        source, library = ROOT / "tests/differential/oracle.cc", folder / "oracle.so"
        compile_ = ["c++", "-std=c++17", "-shared", "-fPIC", "-w", source, "-o", library]
        link = [f"-L{wheel}/libs", "-lphi_core", "-lcommon", f"-Wl,-rpath,{wheel}/libs"]
        subprocess.run([*compile_, *(f"-I{path}" for path in includes), *link], check=True)
        self._call = ctypes.CDLL(library).oracle_run
        self._call.restype = ctypes.c_char_p

    def _run(self, words):
        error = self._call((ctypes.c_char_p * len(words))(*(str(word).encode() for word in words)))
        if error is not None:
            message = error.decode(errors="replace")
            name = re.search(r"\((\w+)\)|(\w+)Error:", message)
            raise KernelError(dict(self.ABSEIL_CODES).get(name and (name[1] or name[2])), message)

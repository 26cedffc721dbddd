"""Tensors and vocabularies as plain data, and their records as in docs/internals/file-format.md."""

import json
import struct
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

CODES = {
    "bool": 0, "int16": 1, "int32": 2, "int64": 3, "float16": 4, "float32": 5, "float64": 6,
    "uint8": 20, "int8": 21, "bfloat16": 22, "complex64": 23, "complex128": 24,
    "float8_e4m3fn": 32, "float8_e5m2": 33, "uint16": 36, "uint32": 37, "uint64": 38,
}  # fmt: skip


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


@dataclass
class Tensor:
    dtype: str
    shape: list
    payload: bytes
    lod: list = field(default_factory=list)

    @classmethod
    def of(cls, array, lod=()):
        return cls(array.dtype.name, list(array.shape), array.tobytes(), list(lod))

    @classmethod
    def random(cls, dtype, shape, lod=(), seed=0):
        """Any bit patterns, NaNs and bools other than 0 and 1 among them."""
        size = int(np.prod(shape)) * numpy_dtype(dtype).itemsize
        return cls(dtype, list(shape), np.random.default_rng(seed).bytes(size), list(lod))

    def array(self):
        return np.frombuffer(self.payload, numpy_dtype(self.dtype)).reshape(self.shape)


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)


def header(code, shape, lod=()):
    descriptor = b"\x08" + varint(code) + b"".join(b"\x10" + varint(dim) for dim in shape)
    levels = b"".join(struct.pack(f"<{len(level) + 1}Q", 8 * len(level), *level) for level in lod)
    return (
        struct.pack("<IQ", 0, len(lod))
        + levels
        + struct.pack("<Ii", 0, len(descriptor))
        + descriptor
    )


def dense_record(tensor):
    return header(CODES[tensor.dtype], tensor.shape, tensor.lod) + tensor.payload


def vocab_record(entries):
    """`entries` is a list of (bytes, id)."""
    parts = (struct.pack(f"<Q{len(token)}si", len(token), token, id_) for token, id_ in entries)
    return struct.pack("<Q", len(entries)) + b"".join(parts)


def program(variables):
    """A protobuf program with these float32 variables, given as {name in bytes: shape}."""

    def message(number, body):
        return varint(number << 3 | 2) + varint(len(body)) + body

    def variable(name, shape):
        dense = message(3, message(1, header(5, shape)[20:]))
        return message(3, message(1, name) + message(2, b"\x08\x07" + dense) + b"\x18\x01")

    return message(1, b"\x08\x00\x10\x00" + b"".join(variable(*item) for item in variables.items()))


def canonical_halves(halves):
    """The bits of float16 values, with every NaN the same."""
    bits = halves.view(np.uint16)
    return np.where(bits & 0x7FFF > 0x7C00, 0x7E00, bits)


def json_program(variables):
    """The same as Paddle 3 writes it, with names as str."""

    def parameter(name, shape):
        kind = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, shape, "NCHW", [], 0]}
        return {"#": "p", "A": [0, 1, 1, name], "O": {"TT": kind}, "OA": [1, 0, 1]}

    block = {"ops": [parameter(*item) for item in variables.items()]}
    whole = {"base_code": {"magic": "pir"}, "program": {"regions": [{"blocks": [block]}]}}
    return json.dumps(whole, separators=(",", ":")).encode()


def tensors_of(arrays):
    """For comparing NumPy arrays by name, bit for bit."""
    return {name: Tensor.of(array) for name, array in arrays.items()}

"""Dense records, in both directions between our kernels and Paddle's."""

import numpy as np
import pytest
from support.kernels import KernelError
from support.records import CODES, Tensor, canonical_halves, dense_record, header, numpy_dtype

NOT_CASTABLE = {"int8", "uint16", "uint32", "uint64", "complex64", "complex128"}


def assorted(dtype):
    return [
        Tensor.random(dtype, [3, 5]),
        Tensor.random(dtype, []),
        Tensor.random(dtype, [0]),
        Tensor.random(dtype, [2, 0, 300]),
        Tensor.random(dtype, [1, 2, 1, 2, 1, 2, 1, 2, 1]),
        Tensor.random(dtype, [10, 2], [[0, 1, 2, 3, 10]]),
        Tensor.random(dtype, [5], [[0, 2, 3], [0, 1, 1, 5]]),
        Tensor.random(dtype, [2], [[]]),
    ]


@pytest.mark.parametrize("dtype", CODES)
def test_paddle_writes_and_we_read(ours, paddles, dtype, memory):
    tensors = assorted(dtype)
    assert ours.load(paddles.save(tensors), "d" * len(tensors), memory=memory) == tensors


@pytest.mark.parametrize("dtype", CODES)
def test_we_write_and_paddle_reads(ours, paddles, dtype, memory):
    tensors = assorted(dtype)
    written = ours.save(tensors, memory=memory)
    assert paddles.load(written, "d" * len(tensors), memory=memory) == tensors
    assert written == paddles.save(tensors, memory=memory)


def values_to_cast(dtype):
    """Every value of a narrow type. For a wide one, random bits and values in float16's range."""
    kind = numpy_dtype(dtype)
    if dtype == "bool":
        return np.array([True, False])
    if kind.itemsize <= 2:
        values = np.arange(256**kind.itemsize).astype(f"u{kind.itemsize}").view(kind)
    else:
        random = np.random.default_rng(1)
        in_range = random.uniform(-1, 1, 30000) * 2.0 ** random.integers(-26, 18, 30000)
        extras = [1 + 2**-11 + 2**-30, 65519.9999, 65520, 2049]
        values = np.concatenate(
            [Tensor.random(dtype, [20000]).array(), np.append(in_range, extras).astype(kind)]
        )
    with np.errstate(all="ignore"):
        exponents = values.astype(np.float32).view(np.uint32) >> 23 & 0xFF
    # Paddle 3.3.1 gives garbage for these, where the right result is zero.
    return values[(exponents < 38) | (exponents > 49)]


def comparable(tensors):
    return [(t.dtype, t.shape, t.lod, canonical_halves(t.array()).tolist()) for t in tensors]


@pytest.mark.parametrize("dtype", sorted(set(CODES) - NOT_CASTABLE))
def test_fp16_equals_paddles(ours, paddles, dtype, memory):
    values = values_to_cast(dtype)
    tensors = [Tensor.of(values, [[0, 1, len(values)]]), Tensor.of(values[1, ...])]
    stored = paddles.save(tensors)
    expected = comparable(paddles.load(stored, "dd", fp16=True, memory=memory))
    assert expected[0][0] == "float16"
    assert comparable(ours.load(stored, "dd", fp16=True, memory=memory)) == expected
    assert comparable(paddles.load(ours.save(tensors, fp16=True, memory=memory), "dd")) == expected


def code_of(kernels, *arguments, **options):
    with pytest.raises(KernelError) as raised:
        kernels.load(*arguments, **options)
    return raised.value.code


@pytest.mark.parametrize("dtype", sorted(NOT_CASTABLE))
def test_fp16_refuses_what_paddle_refuses(ours, paddles, dtype):
    stored = paddles.save([Tensor.random(dtype, [2])])
    assert code_of(ours, stored, "d", fp16=True) == code_of(paddles, stored, "d", fp16=True)


GOOD = dense_record(Tensor.random("float32", [4]))
REFUSED_BY_BOTH = {
    "empty": (b"", "d"),
    "cut header": (GOOD[:10], "d"),
    "too few records": (GOOD, "dd"),
    "cut first payload": (GOOD[:-1], "dd"),
    "one byte over": (GOOD + b"\0", "d"),
    "too many records": (GOOD * 2, "d"),
    "record version": (b"\1" + GOOD[1:], "d"),
    "tensor version": (GOOD[:12] + b"\1" + GOOD[13:], "d"),
    "negative descriptor size": (GOOD[:16] + b"\xff" * 4, "d"),
    "malformed descriptor": (GOOD[:20] + b"\xff" * 4 + GOOD[24:], "d"),
    "unknown dtype": (header(99, [1]) + b"abcd", "d"),
    "a kind for a dtype": (header(7, [1]) + b"abcd", "d"),
    "negative dimension": (header(5, [-1]), "d"),
}


@pytest.mark.parametrize("case", REFUSED_BY_BOTH)
def test_error_codes_equal_paddles(ours, paddles, case, memory):
    expected = code_of(paddles, *REFUSED_BY_BOTH[case], memory=memory)
    assert code_of(ours, *REFUSED_BY_BOTH[case], memory=memory) == expected


ACCEPTED_BY_PADDLE = {
    "cut last payload": GOOD[:-1],
    "two negative dimensions": header(5, [-1, -2]) + bytes(8),
    "overflowing shape": header(5, [2**32, 2**32]),
    "nonsense LoD": header(5, [1], [[7, 3]]) + bytes(4),
}


@pytest.mark.parametrize("case", ACCEPTED_BY_PADDLE)
def test_we_refuse_damage_that_paddle_accepts(ours, paddles, case):
    assert len(paddles.load(ACCEPTED_BY_PADDLE[case], "d")) == 1
    with pytest.raises(KernelError, match=r"model\.pdiparams: record 0 at offset 0"):
        ours.load(ACCEPTED_BY_PADDLE[case], "d")

"""The kinds of errors, as a program sees them."""

import io
import pickle

import numpy as np
import pytest
from support.indexed import indexed_file, plain_file
from support.records import Tensor, program

import loadcombine

WEIGHTS = np.arange(1 << 16, dtype=np.float32)
RECORDS = [(b"b", Tensor.of(np.float32([1, 2]))), (b"w", Tensor.of(WEIGHTS))]
FLIPPED = indexed_file(RECORDS).replace(WEIGHTS[1000:1002].tobytes(), bytes(8))

CASES = {
    "missing": (None, {}),
    "truncated": (plain_file(RECORDS)[:-1], {}),
    "damaged": (FLIPPED, {}),
    "mismatched": (plain_file(RECORDS), {"program": program({b"b": [3], b"w": [1 << 16]})}),
    "over_limit": (plain_file(RECORDS), {"limits": {"records": 1}}),
    "other": (None, {}),
}


@pytest.mark.parametrize("kind", CASES)
def test_an_error_has_its_kind_and_keeps_it_when_pickled(kind, tmp_path):
    content, options = CASES[kind]
    if content is not None:
        (tmp_path / "m").write_bytes(content)
    elif kind == "other":
        (tmp_path / "m").symlink_to("m")  # The system refuses to open it.
    with pytest.raises(loadcombine.Error) as raised:
        loadcombine.load(tmp_path / "m", **options)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert raised.value.kind == copy.kind == kind
    assert isinstance(copy, FileNotFoundError) == (kind == "missing")


def zip_of_arrays():
    file = io.BytesIO()
    np.savez(file, w=WEIGHTS)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "content", "options"),
    [
        ("damaged", indexed_file(RECORDS) + b"x", {}),
        ("damaged", plain_file(RECORDS) + b"\3\3\3", {}),
        ("truncated", zip_of_arrays()[:-100], {}),
        ("truncated", plain_file(RECORDS), {"program": b""}),
        ("mismatched", plain_file(RECORDS), {"program": plain_file(RECORDS)}),
        ("mismatched", plain_file(RECORDS), {"only": "no such name"}),
    ],
    ids=["a byte more", "padding", "a cut zip", "an empty program", "swapped", "no match"],
)
def test_the_kind_follows_the_cause(kind, content, options):
    with pytest.raises(loadcombine.Error) as raised:
        loadcombine.load(content, **options)
    assert raised.value.kind == kind


def test_the_memory_limit_is_a_memory_error_with_a_kind():
    with pytest.raises(MemoryError) as raised:
        loadcombine.load(plain_file(RECORDS), limits={"memory": 1000})
    assert type(raised.value) is MemoryError
    assert pickle.loads(pickle.dumps(raised.value)).kind == "over_limit"


def test_an_error_that_the_first_release_pickled_has_a_kind():
    pickled = b"cloadcombine\nNotFoundError\n(Vgone\ntR(dVcode\nVUNAVAILABLE\nsb."
    error = pickle.loads(pickled)
    assert (str(error), error.code, error.kind) == ("gone", "UNAVAILABLE", "missing")

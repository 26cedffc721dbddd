"""loadcombine.save."""

import pickle

import numpy as np
import pytest
from support.records import CODES, Tensor, dense_record, vocab_record

import loadcombine


@pytest.fixture
def saved(tmp_path):
    def save(values, **options):
        loadcombine.save(values, tmp_path / "out.pdiparams", indexed=False, **options)
        return (tmp_path / "out.pdiparams").read_bytes()

    return save


def test_load_then_save_gives_the_same_file(saved):
    shapes = [([3, 2], [[0, 1, 3]]), ([], []), ([0], []), ([5], [[0, 2], [0, 1, 5]])]
    file = b"".join(dense_record(Tensor.random(d, *shape)) for d in CODES for shape in shapes)
    file += vocab_record([("\u0120z".encode(), 1), (b"", 2), (b"\xff\0", -3)])
    assert saved(loadcombine.load(file, vocab="exact")) == file


def test_any_layout_and_byte_order(saved):
    array = np.arange(12, dtype=np.int32).reshape(3, 4)
    values = {
        "a": array.T,
        "b": array[::2, ::-1],
        "c": array.astype(">i4"),
        "d": np.float32(1),
        "e": [1.0],
    }
    expected = [array.T, array[::2, ::-1], array, np.array(1, np.float32), np.array([1.0])]
    assert saved(values) == b"".join(dense_record(Tensor.of(a)) for a in expected)


def test_unsorted_names_keep_their_order_with_a_warning(saved):
    with pytest.warns(UserWarning, match="not sorted"):
        file = saved({"w": np.int8(1), "b": np.int8(2)})
    assert file == saved({"0": np.int8(1), "1": np.int8(2)})


def test_fp16(saved):
    assert saved({"w": np.array([0.1])}, fp16=True) == dense_record(Tensor.of(np.float16([0.1])))


def test_lod_follows_an_array_while_its_shape_holds(saved):
    array = loadcombine.LoDArray(np.ones((3, 1), np.float32), [[0, 1, 3]])
    changed = pickle.loads(pickle.dumps((array * 2).astype(np.int8)))
    assert saved({"w": changed}) == dense_record(Tensor("int8", [3, 1], b"\2\2\2", [[0, 1, 3]]))
    assert array[1:].lod == []


def test_selected_rows(saved, tmp_path):
    saved({"table": loadcombine.SelectedRows([7, 0], 10, np.eye(2))})
    table = loadcombine.load(tmp_path / "out.pdiparams")["0"]
    assert (table.rows, table.height, table.value.tolist()) == ([7, 0], 10, [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("text", TypeError),
        (None, TypeError),
        ({1: 2}, TypeError),
        ({"a": 1.5}, TypeError),
        ({"a": 2**31}, ValueError),
        (loadcombine.LoDArray([1], [[0, 5]]), ValueError),
    ],
)
def test_a_bad_value_is_named_and_leaves_the_old_file(saved, tmp_path, value, error):
    old = saved({"w": np.ones(2)})
    with pytest.raises(error, match="'bad'"):
        saved({"w": np.zeros(2), "bad": value})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]

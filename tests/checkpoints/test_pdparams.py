"""Pickles of NumPy arrays, beside Python's own pickle. tests/python has Paddle's."""

import pickle

import numpy as np
import pytest
from support.indexed import indexed_file
from support.records import CODES, Tensor, dense_record, program, tensors_of

TYPES = [name for name in CODES if name != "uint16" and not name.startswith(("float8", "bfloat"))]
LARGE = Tensor.random("float32", [301, 401]).array()
ARRAYS = {
    **{name: Tensor.random(name, [2, 3]).array() for name in TYPES},
    "large": LARGE,
    "again": LARGE,
    "column major": np.asfortranarray(LARGE),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 2), np.int32),
}
TABLE = "StructuredToParameterName@@"


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_each_protocol(read, tmp_path, protocol):
    (tmp_path / "in").write_bytes(pickle.dumps({**ARRAYS, "labels": np.array(["a"])}, protocol))
    assert list(read("in").items()) == list(tensors_of(ARRAYS).items())


def test_python_reads_what_is_written(run, tmp_path):
    arrays = {name: array for name, array in ARRAYS.items() if name not in ("uint32", "uint64")}
    names = {name: f"variable {name}" for name in arrays}
    (tmp_path / "in").write_bytes(pickle.dumps({**arrays, TABLE: names}))
    run("convert", "in", "out.pdparams")
    written = pickle.loads((tmp_path / "out.pdparams").read_bytes())
    assert written.pop(TABLE) == names
    assert list(tensors_of(written).items()) == list(tensors_of(arrays).items())


def test_uint16_stands_for_bfloat16(read, refusal):
    halves = Tensor.random("bfloat16", [4])
    file = pickle.dumps({"w": halves.array().view(np.uint16), TABLE: {"w": "w_0"}})
    assert read("-", input=file) == {"w": halves}
    for dtype in ("uint16", "uint32", "uint64", "float8_e5m2"):
        file = indexed_file([(b"w", Tensor.random(dtype, [1]))])
        assert f"cannot read {dtype}" in refusal(file, out="out.pdparams")


def in_pieces(shape):
    flat = LARGE.ravel()
    pieces = {"fc.w@@.0": flat[:70_001], "fc.w@@.1": flat[70_001:]}
    table = {"fc.w": {"OriginShape": shape, "slices": list(pieces)}}
    return pickle.dumps({**pieces, "b": flat[:2], "UnpackBigParamInfor@@": table}, 2)


def test_an_array_that_paddle_cut_into_pieces(read, refusal):
    expected = {"fc.w": LARGE, "b": LARGE.ravel()[:2]}
    assert read("-", input=in_pieces(LARGE.shape)) == tensors_of(expected)
    assert read("-", "--entry", "fc", input=in_pieces(LARGE.shape)) == tensors_of({"w": LARGE})
    assert "do not add up" in refusal(in_pieces((301, 400)))


def test_the_real_mnist_model(read, shared_models):
    path = shared_models / "mnist/mnist.pdparams"

    class ArraysOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.startswith(("numpy", "collections"))
            return super().find_class(module, name)

    with path.open("rb") as file:
        expected = ArraysOnly(file).load()
    del expected[TABLE]
    assert read(path) == tensors_of(expected)


ONE = {"w": np.uint8([1, 200, 3])}


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (pickle.dumps({"w": np.ones(2, ">f4")}), "big-endian"),
        (pickle.dumps({"w": np.ones(2, "M8[s]")}), 'type "M8" is not supported'),
        (pickle.dumps({"rate": 0.1}), "holds no tensor"),
        (pickle.dumps(ONE) + b"x", "left over"),
        (pickle.dumps(ONE)[:-9], "incomplete"),
        (pickle.dumps(ONE).replace(b"K\3\x85", b"K\4\x85"), "needs 4 bytes"),
        (pickle.dumps(ONE, 2).replace("\xc8".encode(), "\u0108".encode()), "does not stand for"),
        (b"\x80\x02}h\x07.", "never made"),
        (b"\x80\x02}}.", "does not end with one object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_pickle(refusal, file, cause):
    message = refusal(file)
    assert message.startswith("loadcombine: bad: ")
    assert cause in message


def test_a_checkpoint_is_held_to_the_program_that_it_is_for(refusal, read, run, tmp_path):
    w, b = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([7])
    (tmp_path / "m.pdmodel").write_bytes(program({b"linear_0.w_0": [2, 3], b"linear_0.b_0": [1]}))
    table = {"fc.weight": "linear_0.w_0", "fc.bias": "linear_0.b_0"}

    def checkpoint(weight, **more):
        return pickle.dumps({"fc.weight": weight, "fc.bias": b, **more, TABLE: table})

    assert "may need a transpose rule" in refusal(checkpoint(w.T.copy()), out="m.pdiparams")
    assert "convert can cast it" in refusal(checkpoint(np.float16(w)), out="m.pdiparams")
    assert "there is no linear_0.b_0" in refusal(pickle.dumps(ONE), "--for", "m.pdmodel")
    file = checkpoint(np.float16(w), unused=b)
    warning = run("convert", "-", "m.pdiparams", "--dtype", "fp32", input=file).stderr
    assert b"left out 1 tensor" in warning
    assert b"the checkpoint's own table" in warning
    expected = tensors_of({"linear_0.b_0": b, "linear_0.w_0": w})
    assert list(read("m").items()) == list(expected.items())
    assert read("-", "--program", "m.pdmodel", input=checkpoint(w)) == expected


def test_a_combined_file_is_fitted_to_the_program_beside_it_too(refusal, read, run, tmp_path):
    a, b = Tensor.random("float32", [2]), Tensor.random("float32", [3])
    (tmp_path / "m.pdmodel").write_bytes(program({b"a": [2], b"b": [3]}))
    for file in (indexed_file([(b"b", b), (b"a", a)]), dense_record(a) + dense_record(b)):
        run("convert", "-", "m.pdiparams", input=file)
        assert list(read("m").items()) == [("a", a), ("b", b)]
    assert "expects [2]" in refusal(dense_record(b) + dense_record(a), out="m.pdiparams")
    assert "1 record with no names" in refusal(dense_record(a), out="m.pdiparams")


def test_a_pickle_is_not_replaced_by_its_tensors(refusal, tmp_path):
    (tmp_path / "w.pdparams").write_bytes(pickle.dumps({**ONE, "epoch": 3}))
    for model in ("w.pdparams", "."):
        assert "would be lost" in refusal(model, out="w.pdparams")


def test_layer_names_of_a_real_export_there_and_back(read, run, shared_models, tmp_path):
    folder = shared_models / "ocr_cls_quant"
    info = pickle.loads((folder / "inference.pdiparams.info").read_bytes())
    by_variable = read(folder)
    expected = {
        info[name]["structured_name"] if name in info else name: tensor
        for name, tensor in by_variable.items()
    }
    assert expected.keys() != by_variable.keys()
    for name in ("w.safetensors", "w.pdparams"):
        run("convert", folder, name)
        assert read(name) == expected
        run("convert", name, "back", "--for", folder, "--plain")
        assert (tmp_path / "back").read_bytes() == (folder / "inference.pdiparams").read_bytes()
    run("convert", folder, "w.safetensors", "--variable-names")
    assert read("w.safetensors") == by_variable

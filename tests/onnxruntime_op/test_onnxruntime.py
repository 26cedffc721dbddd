"""Real inferences by both routes, against NumPy."""

import gc

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper
from support.onnxruntime_op import need_onnxruntime_op
from support.records import Tensor, dense_record, program

import loadcombine

RANDOM = np.random.default_rng(1)
X, W, B = (RANDOM.standard_normal(shape, np.float32) for shape in ([2, 64], [64, 32], [32]))
EXPECTED = X @ W + B * B
# The Mul has only constant inputs, so that an optimiser folds it.
NODES = [
    helper.make_node("MatMul", ["x", "w"], ["xw"]),
    helper.make_node("Mul", ["b", "b"], ["bb"]),
    helper.make_node("Add", ["xw", "bb"], ["y"]),
]


def value(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def session(options, nodes, inputs, outputs, **more):
    graph = helper.make_graph(nodes, "test", inputs, outputs, **more)
    versions = [helper.make_opsetid("", 19), helper.make_opsetid("loadcombine", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=9)
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/m.pdiparams").write_bytes(
        dense_record(Tensor.of(B)) + dense_record(Tensor.of(W))
    )
    (tmp_path / "root/m.pdmodel").write_bytes(program({b"w": W.shape, b"b": B.shape}))
    return tmp_path / "root"


@pytest.fixture
def library():
    return need_onnxruntime_op()


@pytest.fixture
def with_op(folder, library):
    options = ort.SessionOptions()
    loadcombine.onnxruntime.register_op(options, folder)
    return options


def load_node(outputs, path, **attributes):
    return helper.make_node(
        "LoadCombine", [], outputs, domain="loadcombine", file_path=str(path), **attributes
    )


def op_session(options, path="m.pdiparams", w=None):
    declared = [value("b", B.shape), w or value("w", W.shape)]
    nodes = [load_node(["b", "w"], path), *NODES]
    return session(options, nodes, [value("x", X.shape)], [value("y", None)], value_info=declared)


def check(inference):
    np.testing.assert_allclose(inference.run(None, {"x": X})[0], EXPECTED, rtol=1e-4, atol=1e-5)


def test_the_op_reads_its_file_once(with_op, folder):
    inference = op_session(with_op)
    check(inference)
    (folder / "m.pdiparams").unlink()
    check(inference)


def test_the_op_gives_mixed_types_and_casts_floats(with_op, folder):
    arrays = [B, np.array(70000), np.zeros((0, 2), bool)]
    (folder / "mixed").write_bytes(b"".join(dense_record(Tensor.of(a)) for a in arrays))
    outputs = [
        value("a", [32], TensorProto.FLOAT16),
        value("b", [], TensorProto.INT64),
        value("c", None, TensorProto.BOOL),
    ]
    found = session(
        with_op, [load_node(["a", "b", "c"], "mixed", load_as_fp16=1)], [], outputs
    ).run(None, {})
    assert list(map(Tensor.of, found)) == list(map(Tensor.of, [B.astype(np.float16), *arrays[1:]]))


def test_the_op_reads_nothing_outside_its_root(with_op, folder, library):
    outside = folder.parent / "root2"
    outside.write_bytes((folder / "m.pdiparams").read_bytes())
    (folder / "link").symlink_to(outside)
    for path in ("../root2", outside, "link", "absent/../link"):
        with pytest.raises(Exception, match="outside"):
            op_session(with_op, path)
    rootless = ort.SessionOptions()
    rootless.register_custom_ops_library(library)
    with pytest.raises(Exception, match=r"loadcombine\.root"):
        op_session(rootless, outside)


def test_the_op_holds_records_to_their_declarations(with_op, folder):
    def declare(b, w):
        return session(with_op, [load_node(["b", "w"], "m.pdiparams")], [], [b, w])

    with pytest.raises(Exception, match=r"\(w\).*\[64, 32\] where \[32, 64\]"):
        declare(value("b", [32]), value("w", [32, 64]))
    with pytest.raises(Exception, match="record 0 is not of the type"):
        declare(value("b", [32], TensorProto.INT32), value("w", ["n", 32]))
    (folder / "m.pdiparams").write_bytes((folder / "m.pdiparams").read_bytes()[:-1])
    with pytest.raises(Exception, match="incomplete or damaged"):
        op_session(with_op)


def external(name, shape):
    tensor = TensorProto(
        name=name, dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value="absent.bin")
    return tensor


def initializer_session(options, w_shape=W.shape):
    weights = [external("b", B.shape), external("w", w_shape)]
    return session(options, NODES, [value("x", X.shape)], [value("y", None)], initializer=weights)


def test_initializers_serve_several_sessions_and_outlive_the_callers_options(folder):
    options = ort.SessionOptions()
    loadcombine.onnxruntime.add_initializers(options, folder)
    sessions = [initializer_session(options) for _ in range(2)]
    with pytest.raises(Exception, match="dimensions"):
        initializer_session(options, [64, 1])
    del options
    gc.collect()
    for inference in sessions:
        check(inference)


def test_initializers_may_have_any_layout_but_need_names(folder):
    options = ort.SessionOptions()
    loadcombine.onnxruntime.add_initializers(options, {"b": B, "w": np.asfortranarray(W)})
    gc.collect()
    check(initializer_session(options))
    with pytest.raises(loadcombine.Error, match="names"):
        loadcombine.onnxruntime.add_initializers(options, folder / "m", program=False)
    with pytest.raises(TypeError, match="fp16= would do nothing"):
        loadcombine.onnxruntime.add_initializers(options, {"w": W}, fp16=True)


def test_initializers_are_shared_and_not_copied(folder):
    options, tensors = ort.SessionOptions(), loadcombine.load(folder)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    loadcombine.onnxruntime.add_initializers(options, tensors)
    inference = initializer_session(options)
    tensors["b"][:] = 0
    np.testing.assert_allclose(inference.run(None, {"x": X})[0], X @ W, rtol=1e-4, atol=1e-5)

"""Halved files under their programs, beside stock Paddle on weights that NumPy rounded."""

import os
import shutil

import ml_dtypes
import numpy as np
import paddle
import pytest
from support.indexed import indexed_file, plain_file
from support.inference import predict, predictor_for, run_inference_model
from support.records import Tensor

import loadcombine

INPUT = np.random.default_rng(1).standard_normal((2, 8), np.float32)
IS_PIR = (
    paddle.__version__ >= "3" and paddle.get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"]
)
needs_pir = pytest.mark.skipif(not IS_PIR, reason="it needs .json programs")
needs_operator = pytest.mark.skipif(IS_PIR, reason="the operator needs FLAGS_enable_pir_api=0")


class Net(paddle.nn.Linear):
    def __init__(self):
        super().__init__(8, 4, bias_attr=paddle.nn.initializer.Normal())
        self.scale = self.create_parameter(
            [], None, "float32", False, paddle.nn.initializer.Normal()
        )

    def forward(self, x):
        return paddle.nn.functional.linear(x, self.weight, self.bias) * self.scale


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    paddle.seed(1)
    paddle.jit.save(Net(), str(folder / "m"), [paddle.static.InputSpec([2, 8])])
    return folder


@pytest.fixture
def with_weights(export, tmp_path):
    """Copies the export, with each of its weights passed through a function."""

    def copy(change, file_of=indexed_file):
        folder = shutil.copytree(export, tmp_path / str(len(os.listdir(tmp_path))))
        weights = loadcombine.load(export / "m")
        records = [(name.encode(), Tensor.of(change(array))) for name, array in weights.items()]
        (folder / "m.pdiparams").write_bytes(file_of(records))
        return folder / "m"

    return copy


def by_predictor(prefix, **options):
    program = prefix.with_suffix(".json" if IS_PIR else ".pdmodel")
    return predict(predictor_for(program, prefix.with_suffix(".pdiparams"), **options), INPUT)


def by_optimising_predictor(prefix):
    return by_predictor(prefix, optimise=True)


def by_predictor_from_memory(prefix):
    if IS_PIR:
        pytest.skip("Paddle reads only .pdmodel programs from memory")
    return by_predictor(prefix, from_memory=True)


def by_jit_load(prefix):
    return paddle.jit.load(str(prefix))(paddle.to_tensor(INPUT)).numpy()


def by_jit_load_without_info(prefix):
    prefix.with_suffix(".pdiparams.info").unlink(missing_ok=True)
    return by_jit_load(prefix)


def by_load_inference_model(prefix):
    return run_inference_model(prefix, INPUT)


ROUTES = [
    by_predictor,
    by_optimising_predictor,
    by_predictor_from_memory,
    by_jit_load,
    by_jit_load_without_info,
    by_load_inference_model,
]


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("route", ROUTES)
def test_a_converted_file_runs_under_its_program(
    route, half, export, with_weights, served, tmp_path
):
    expected = route(with_weights(lambda array: array.astype(half).astype("f4"), plain_file))
    original = with_weights(np.array, plain_file)
    assert expected.tobytes() != route(original).tobytes()

    with pytest.warns(UserWarning, match="other dtypes"):
        loadcombine.convert(export / "m", tmp_path / "half", dtype=np.dtype(half).name)
    (tmp_path / "half").replace(original.with_suffix(".pdiparams"))
    with served(loads=1):
        assert route(original).tobytes() == expected.tobytes()


def dtypes_by_jit_load(prefix):
    return {str(weight.dtype)[7:] for weight in paddle.jit.load(str(prefix)).parameters()}


@pytest.mark.parametrize(
    ("stored", "file_of", "setting", "loaded"),
    [
        ("float16", plain_file, "", "float16"),
        ("float16", plain_file, "1", "float32"),
        ("float16", indexed_file, "0", "float16"),
        ("float64", indexed_file, "1", "float64"),
        ("int8", indexed_file, "1", "int8"),
    ],
)
def test_which_files_keep_their_dtype(
    stored, file_of, setting, loaded, with_weights, served, monkeypatch
):
    prefix = with_weights(lambda array: array.astype(stored), file_of)
    assert dtypes_by_jit_load(prefix) == {stored}
    monkeypatch.setenv("LOADCOMBINE_PADDLE_WIDEN", setting)
    with served(loads=1):
        assert dtypes_by_jit_load(prefix) == {loaded}


def test_a_float16_model_stays_float16(tmp_path, served):
    net = paddle.nn.Embedding(4, 2)
    net.to(dtype="float16")
    paddle.jit.save(net, str(tmp_path / "m"), [paddle.static.InputSpec([1], "int64")])
    loadcombine.convert(tmp_path / "m", tmp_path / "m.pdiparams")
    with served(loads=1):
        assert dtypes_by_jit_load(tmp_path / "m") == {"float16"}


@pytest.fixture
def halves(tmp_path):
    (tmp_path / "w").write_bytes(indexed_file([(b"w", Tensor.of(np.float16([1, 2])))]))
    return str(tmp_path / "w")


@needs_pir
def test_an_outputs_earlier_dtype_is_no_declaration(halves, served):
    output = paddle.zeros([2], "float32")
    with served(loads=1):
        load = paddle.base.core.load_combine_func
        load(halves, ["w"], [output.get_tensor()], False, paddle.CPUPlace())
    assert output.numpy().dtype == np.float16


@needs_operator
@pytest.mark.usefixtures("static_mode")
@pytest.mark.parametrize(
    ("shape", "declared", "load_as_fp16", "loaded"),
    [
        ([2], "float64", False, "float64"),
        ([2], "float32", True, "float16"),
        ([2], "bfloat16", False, "float16"),
        (None, "float32", False, "float16"),
    ],
)
def test_the_operator_widens_only_what_is_declared(
    shape, declared, load_as_fp16, loaded, halves, served
):
    program = paddle.static.Program()
    block = program.global_block()
    output = block.create_var(name="w", persistable=True, shape=shape, dtype=declared)
    attributes = {"file_path": halves, "load_as_fp16": load_as_fp16}
    block.append_op(type="load_combine", outputs={"Out": [output]}, attrs=attributes)
    with served(loads=1):
        paddle.static.Executor(paddle.CPUPlace()).run(program)
    values = np.array(paddle.static.global_scope().find_var("w").get_tensor())
    assert (values.dtype, values.tolist()) == (loaded, [1, 2])

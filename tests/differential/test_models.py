"""Whole models: other people's, and ones that Paddle exports here."""

import hashlib
import json

import pytest
from support.paddle_process import run_paddle
from support.paths import OCR_MODELS, ocr_model


def rows_of(entries, stored):
    def digest(entry):
        return hashlib.sha256(stored[entry["offset"] :][: entry["bytes"]]).hexdigest()

    return [[e["name"], e["dtype"], e["shape"], digest(e)] for e in entries]


def check(ours, inspect, model, parameters, expected):
    """Digests are taken after a load and a save, so that they cover the loaded bytes."""
    saved = ours.resave(model)
    assert rows_of(inspect(model), saved) == expected
    assert saved == parameters.read_bytes()


SHARED = {
    "gesture": "params",
    "custom_gap": "custom_gap.pdiparams",
    "conv_bn": "conv_bn.pdiparams",
    "ocr_cls_quant": "inference.pdiparams",
    "textline": "inference.pdiparams",
}


@pytest.mark.parametrize("name", SHARED)
def test_a_public_model_loads_as_paddle_reads_it(ours, inspect, shared_models, name):
    folder = shared_models / name
    expected = json.loads((folder / "expected.json").read_text())
    check(ours, inspect, folder, folder / SHARED[name], expected)


PRINT_ROWS = """
    import hashlib, json, sys, numpy, paddle
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    program = paddle.static.load_inference_model(sys.argv[1], executor)[0]
    if paddle.framework.in_pir_mode():
        names = {v.name for v in program.global_block().all_parameters()}
    else:
        names = {v.name for v in program.list_vars() if v.persistable} - {"feed", "fetch"}
    rows = []
    for name in sorted(names):
        array = numpy.array(paddle.static.global_scope().find_var(name).get_tensor())
        digest = hashlib.sha256(array.tobytes()).hexdigest()
        rows.append([name, array.dtype.name, array.shape, digest])
    print(json.dumps(rows))
"""


@pytest.mark.parametrize("name", OCR_MODELS)
def test_a_pp_ocr_model_loads_as_paddle_reads_it(ours, inspect, name):
    folder = ocr_model(name)
    expected = json.loads(run_paddle(PRINT_ROWS, folder / "inference", legacy=True))
    assert len(expected) > 200
    check(ours, inspect, folder, folder / "inference.pdiparams", expected)


def test_crossed_pp_ocr_models_are_refused(command):
    detector, recogniser = (ocr_model(name) for name in OCR_MODELS[:2])
    result = command("verify", detector, "--program", recogniser / "inference.pdmodel", status=1)
    assert b"another model (--no-program" in result.stderr


EXPORT = """
    import sys, paddle
    paddle.enable_static()
    feed = x = paddle.static.data("x", [1, 4])
    ones = paddle.nn.initializer.Constant(1)
    for name, dtype in [("w_10", "float64"), ("w_2", "int64"), ("Z", "float16"), ("a", "int32")]:
        bias = paddle.create_parameter([4], dtype, name, default_initializer=ones)
        x = paddle.static.nn.fc(x + bias.astype("float32"), 4)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(sys.argv[1], [feed], [x], executor)
"""


@pytest.mark.parametrize("suffix", [".json", ".pdmodel"])
def test_a_fresh_export_loads_as_paddle_reads_it(ours, inspect, tmp_path, suffix):
    prefix, legacy = tmp_path / "m", suffix == ".pdmodel"
    run_paddle(EXPORT, prefix, legacy=legacy)
    expected = json.loads(run_paddle(PRINT_ROWS, prefix, legacy=legacy))
    assert {"Z", "a", "w_10", "w_2"} <= {row[0] for row in expected}
    check(ours, inspect, prefix.with_suffix(suffix), prefix.with_suffix(".pdiparams"), expected)


SAVE_APART = """
    import sys, numpy, paddle
    from paddle.base import core
    paddle.enable_static()
    program, scope = paddle.static.default_main_program(), paddle.static.global_scope()
    block = program.global_block()
    block.create_var(name="layer/w", shape=[2], dtype="int32", persistable=True)
    block.create_var(name="table", shape=[10, 3], dtype="float32", persistable=True,
                     type=core.VarDesc.VarType.SELECTED_ROWS)
    scope.var("layer/w").get_tensor().set(numpy.array([1, 2], "int32"), paddle.CPUPlace())
    table = scope.var("table").get_selected_rows()
    table.set_height(10)
    table.set_rows([7, 0])
    table.get_tensor().set(numpy.arange(6, dtype="float32").reshape(2, 3), paddle.CPUPlace())
    executor = paddle.static.Executor(paddle.CPUPlace())
    paddle.static.save_vars(executor, sys.argv[1], vars=list(program.list_vars()))
    open(sys.argv[1] + "/__model__", "wb").write(program.desc.serialize_to_string())
"""


def test_a_folder_of_variables_with_selected_rows(command, inspect, tmp_path):
    run_paddle(SAVE_APART, tmp_path, legacy=True)
    dense, table = inspect(tmp_path)
    assert (dense["name"], dense["dtype"], dense["shape"]) == ("layer/w", "int32", [2])
    assert (table["kind"], table["rows"], table["height"]) == ("selected_rows", [7, 0], 10)
    assert table["shape"] == [2, 3]
    assert json.loads(command("load", "--json", tmp_path).stdout)["tensor_bytes"] == 8 + 24


@pytest.mark.parametrize("name", [*SHARED, *OCR_MODELS])
def test_plain_to_indexed_to_plain_is_the_identity(command, inspect, request, tmp_path, name):
    folder = request.getfixturevalue("shared_models") / name if name in SHARED else ocr_model(name)
    command("convert", folder, tmp_path / "indexed")
    assert [e["name"] for e in inspect(tmp_path / "indexed")] == [
        e["name"] for e in inspect(folder)
    ]
    command("convert", tmp_path / "indexed", tmp_path / "plain", "--plain")
    original = folder / SHARED.get(name, "inference.pdiparams")
    assert (tmp_path / "plain").read_bytes() == original.read_bytes()

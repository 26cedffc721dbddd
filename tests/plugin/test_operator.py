"""The load_combine operator in an executor."""

import numpy as np
import paddle
import pytest
from support.indexed import indexed_file
from support.inference import predict, predictor_for
from support.records import Tensor, dense_record, vocab_record

import loadcombine.paddle as plugin

pytestmark = [
    pytest.mark.skipif(
        paddle.__version__ >= "3"
        and paddle.get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"],
        reason="the operator needs FLAGS_enable_pir_api=0",
    ),
    pytest.mark.usefixtures("static_mode"),
]

WEIGHTS = Tensor.of(np.float32([[1, 2], [3, 4], [5, 6]]), [[0, 1, 3]])
VOCAB_KIND = paddle.base.core.VarDesc.VarType.VOCAB
VOCAB = vocab_record([("caf\u00e9".encode(), 1), (b"tea", 2)])


def runner(path, outputs, **attributes):
    """`outputs` maps each name to a shape, or to "vocab"."""
    program = paddle.static.Program()
    block = program.global_block()
    variables = [
        block.create_var(name=name, persistable=True, type=VOCAB_KIND)
        if shape == "vocab"
        else block.create_var(name=name, persistable=True, shape=shape, dtype="float32")
        for name, shape in outputs.items()
    ]
    block.append_op(
        type="load_combine", outputs={"Out": variables}, attrs={"file_path": path, **attributes}
    )
    executor = paddle.static.Executor(paddle.CPUPlace())
    return lambda: executor.run(program)


def vocab(name, path):
    """Python cannot look inside a vocabulary, so Paddle saves it. Returns the record's entries."""
    program = paddle.static.Program()
    block = program.global_block()
    held = block.create_var(name=name, persistable=True, type=VOCAB_KIND)
    unused = block.create_var(name="unused", type=paddle.base.core.VarDesc.VarType.RAW)
    block.append_op(
        type="save_combine",
        inputs={"X": [held]},
        outputs={"Y": unused},
        attrs={"file_path": str(path)},
    )
    paddle.static.Executor(paddle.CPUPlace()).run(program)
    data, entries = path.read_bytes()[8:], {}
    while data:
        end = 8 + int.from_bytes(data[:8], "little")
        entries[data[8:end].decode()] = int.from_bytes(data[end : end + 4], "little")
        data = data[end + 4 :]
    return entries


def tensor(name):
    held = paddle.static.global_scope().find_var(name).get_tensor()
    return Tensor.of(np.array(held), held.lod())


@pytest.fixture
def write(tmp_path):
    def write(data):
        (tmp_path / "params").write_bytes(data)
        return str(tmp_path / "params")

    return write


def test_dense_with_lod_scalars_and_empty_tensors(write, served):
    tensors = {
        "w": WEIGHTS,
        "step": Tensor.of(np.array(7)),
        "none": Tensor.of(np.zeros((0, 2), "i1")),
    }
    path = write(b"".join(map(dense_record, tensors.values())))
    with served(loads=1):
        runner(path, {"w": [-1, 2], "step": [], "none": None})()
    assert {name: tensor(name) for name in tensors} == tensors


def test_fp16_from_memory(served):
    with served(loads=1):
        runner(dense_record(WEIGHTS), {"w": [3, 2]}, model_from_memory=True, load_as_fp16=True)()
    assert tensor("w") == Tensor.of(WEIGHTS.array().astype(np.float16), WEIGHTS.lod)


def test_a_vocabulary_equals_paddles(write, served, tmp_path):
    runner(write(VOCAB), {"theirs": "vocab"})()
    with served(loads=1):
        runner(write(VOCAB), {"ours": "vocab"})()
    assert vocab("ours", tmp_path / "a") == vocab("theirs", tmp_path / "b") != {}


def test_stock_paddle_reads_an_indexed_vocabulary_as_its_plain_twin(write, served, tmp_path):
    tokens = [("caf\u00e9".encode(), 1), (b"tea", 2)]
    file = indexed_file([(b"first", tokens), (b"second", [])], {b"key": b"value"})
    runner(write(file), {"first": "vocab", "second": "vocab"})()
    assert vocab("first", tmp_path / "a") == {"cafe\u0301": 1, "tea": 2}
    assert vocab("second", tmp_path / "b") == {}
    with served(loads=1):
        runner(write(indexed_file([(b"ours", tokens)])), {"ours": "vocab"})()
    assert vocab("ours", tmp_path / "c") == {"cafe\u0301": 1, "tea": 2}


@pytest.mark.parametrize("order", [1, -1], ids=["vocabulary first", "weights first"])
def test_a_mixed_file_which_crashes_stock_paddle_3(write, served, order, tmp_path):
    path = write(b"".join([VOCAB, dense_record(WEIGHTS)][::order]))
    with served(loads=1):
        runner(path, dict([("vocab", "vocab"), ("w", [3, 2])][::order]))()
    assert vocab("vocab", tmp_path / "saved") == {"cafe\u0301": 1, "tea": 2}
    assert tensor("w") == WEIGHTS


def test_a_mixed_model_in_the_predictor(served, tmp_path):
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        x = paddle.static.data("x", [1, 3])
        y = paddle.static.nn.fc(x, 2, weight_attr=paddle.ParamAttr("w"), bias_attr=False)
        program = paddle.static.normalize_program(paddle.static.default_main_program(), [x], [y])
    program.global_block().create_var(name="vocab", persistable=True, type=VOCAB_KIND)
    (tmp_path / "m.pdmodel").write_bytes(program.desc.serialize_to_string())
    (tmp_path / "m.pdiparams").write_bytes(VOCAB + dense_record(Tensor.of(WEIGHTS.array())))
    with served(loads=1):
        predictor = predictor_for(tmp_path / "m.pdmodel", tmp_path / "m.pdiparams")
    assert predict(predictor, np.ones((1, 3), np.float32)).tolist() == [[9, 12]]


def test_a_refused_load_changes_no_output(write, served):
    path = write(dense_record(WEIGHTS) * 2)
    paddle.static.global_scope().var("a").get_tensor().set(np.float32([9]), paddle.CPUPlace())
    with (
        served(errors=1),
        pytest.raises(ValueError, match=r"record 1 \(b\).*\[3, 2\] where \[2, 3\]"),
    ):
        runner(path, {"a": [3, 2], "b": [2, 3]})()
    assert tensor("a") == Tensor.of(np.float32([9]))


def test_a_tensor_that_shares_an_outputs_memory_sees_the_load(write, served):
    target = paddle.static.global_scope().var("w").get_tensor()
    target.set(np.zeros((3, 2), np.float32), paddle.CPUPlace())
    paddle.static.global_scope().var("alias").get_tensor()._share_data_with(target)
    with served(loads=1):
        runner(write(dense_record(WEIGHTS)), {"w": [3, 2]})()
    assert tensor("alias").payload == WEIGHTS.payload


def test_a_later_run_is_checked_too(write, served):
    run = runner(write(dense_record(WEIGHTS)), {"w": [3, 2]})
    with served(loads=1, errors=1):
        run()
        write(dense_record(Tensor.of(np.float32([1]))))
        with pytest.raises(ValueError, match="another model"):
            run()


def test_only_recent_operators_are_remembered(write, served):
    run = runner(write(dense_record(WEIGHTS)), {"w": [3, 2]})
    with served(loads=258):
        run()
        for number in range(256):
            data = dense_record(Tensor.of(np.float32([number])))
            runner(data, {"other": [1]}, model_from_memory=True)()
        write(dense_record(Tensor.of(np.float32([1]))))
        run()
    assert tensor("w") == Tensor.of(np.float32([1]))


def test_an_executor_that_kept_our_kernel_obeys_disable(write, served):
    run = runner(write(dense_record(WEIGHTS)), {"w": [3, 2]})
    with served(loads=2):
        run()
        run()
    before = plugin.stats()
    run()
    assert plugin.stats() == before

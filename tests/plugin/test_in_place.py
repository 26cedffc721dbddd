"""Loads into parameters that exist, which Paddle writes over."""

import numpy as np
import paddle
import pytest
from support.indexed import indexed_file, plain_file
from support.records import Tensor, numpy_dtype

from loadcombine._adapters.paddle import plugin

pytestmark = pytest.mark.usefixtures("static_mode")

IS_PIR = (
    paddle.__version__ >= "3" and paddle.get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"]
)
STORED = [(b"a", Tensor.of(np.float32([1, 2]), [[0, 2]])), (b"b", Tensor.of(np.float32([3, 4])))]


class Scope:
    """Two parameters of zeros, some of which have an alias."""

    def __init__(self, folder, file, shared="ab"):
        self.folder, self.scope = str(folder), paddle.static.Scope()
        self.program, startup = paddle.static.Program(), paddle.static.Program()
        self.executor = paddle.static.Executor(paddle.CPUPlace())
        zero = paddle.nn.initializer.Constant(0)
        with paddle.static.program_guard(self.program, startup):
            self.variables = [
                paddle.create_parameter([2], "float32", attr=paddle.ParamAttr(name, zero))
                for name in "ab"
            ]
        self.executor.run(startup, scope=self.scope)
        for name in shared:
            self.tensor(name.upper())._share_data_with(self.tensor(name))
        self.names = "ab" + shared.upper()
        (folder / "params").write_bytes(file)

    def tensor(self, name):
        return self.scope.var(name).get_tensor()

    def load(self):
        with paddle.static.scope_guard(self.scope):
            paddle.static.load_vars(
                self.executor, self.folder, self.program, self.variables, filename="params"
            )
        return self.state()

    def state(self):
        return {
            name: Tensor.of(np.array(self.tensor(name)), self.tensor(name).lod())
            for name in self.names
        }


def loads_in_place():
    return plugin._plugin.loadcombine_paddle_count(b"in_place")


def with_b(values):
    return plain_file([STORED[0], (b"b", Tensor.of(values))])


@pytest.mark.parametrize(
    ("file", "shared", "in_place"),
    [
        pytest.param(plain_file(STORED), "ab", 1, id="all shared"),
        pytest.param(with_b(np.int32([3, 4])), "ab", 1, id="another dtype"),
        pytest.param(with_b(np.float64([3, 4])), "a", 0, id="some shared"),
        pytest.param(indexed_file(STORED), "ab", 0, id="indexed"),
    ],
)
def test_aliases_see_what_they_do_in_paddle(file, shared, in_place, tmp_path, served):
    expected = Scope(tmp_path, file, shared).load()
    assert expected["A"].payload == STORED[0][1].payload
    with served(loads=1):
        before = loads_in_place()
        assert Scope(tmp_path, file, shared).load() == expected
    assert loads_in_place() - before == in_place


@pytest.mark.parametrize(
    "file",
    [plain_file(STORED)[:-1], with_b(np.float32([3])), indexed_file(STORED)[:-1] + b"\xff"],
    ids=["cut", "another shape", "a failed checksum"],
)
def test_a_bad_file_leaves_shared_parameters_alone(file, tmp_path, served):
    scope = Scope(tmp_path, file)
    before = scope.state()
    with served(errors=1), pytest.raises((RuntimeError, ValueError), match="record 1"):
        scope.load()
    assert scope.state() == before


@pytest.mark.skipif(not IS_PIR, reason="only load_vars_pir copies its tensors back")
@pytest.mark.parametrize(
    ("dtype", "copies"),
    [(name, 0) for name in ("float16", "bfloat16", "float32", "float64", "bool")]
    + [(name, 0) for name in ("int8", "uint8", "int32", "int64")]
    + [("float8_e4m3fn", 1)],
)
def test_load_vars_skips_the_copies_that_change_nothing(
    dtype, copies, tmp_path, served, monkeypatch
):
    file = with_b(np.array([3, 4], numpy_dtype(dtype)))
    stock = Scope(tmp_path, file, "")
    expected = stock.load()

    calls = []
    set_tensor = paddle.base.core.DenseTensor.set
    monkeypatch.setattr(
        paddle.base.core.DenseTensor, "set", lambda *given: calls.append(set_tensor(*given))
    )
    ours = Scope(tmp_path, file, "")
    with served(loads=1):
        found = ours.load()
    assert ours.tensor("b")._dtype() == stock.tensor("b")._dtype()
    # Paddle's own copy turns float8 into float32 with bytes that differ from run to run.
    assert copies or found == expected
    assert len(calls) == copies

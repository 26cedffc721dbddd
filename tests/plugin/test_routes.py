"""Each way that Paddle loads a model, in the program format that this process exports."""

import shutil
from functools import partial

import numpy as np
import paddle
import pytest
from support import faults
from support.inference import predict, predictor_for, run_inference_model

import loadcombine.paddle as plugin

INPUT = np.random.default_rng(1).standard_normal((2, 8), np.float32)


def export(prefix, hidden):
    paddle.seed(1)
    with paddle.utils.unique_name.guard():
        net = paddle.nn.Sequential(
            paddle.nn.Linear(8, hidden), paddle.nn.LayerNorm(hidden), paddle.nn.Linear(hidden, 1)
        )
    paddle.jit.save(net, str(prefix), [paddle.static.InputSpec([2, 8])])


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    export(folder / "net/m", 16)
    export(folder / "other/m", 32)
    return folder


@pytest.fixture
def prefix(exports, tmp_path):
    return shutil.copytree(exports / "net", tmp_path / "net") / "m"


def by_predictor(prefix, **options):
    (program,) = (p for p in map(prefix.with_suffix, (".json", ".pdmodel")) if p.exists())
    return predict(predictor_for(program, prefix.with_suffix(".pdiparams"), **options), INPUT)


def by_optimising_predictor(prefix):
    return by_predictor(prefix, optimise=True)


def by_jit_load(prefix):
    return paddle.jit.load(str(prefix))(paddle.to_tensor(INPUT)).numpy()


def by_load_inference_model(prefix):
    return run_inference_model(prefix, INPUT)


@pytest.fixture(
    params=[by_predictor, by_optimising_predictor, by_jit_load, by_load_inference_model]
)
def route(request):
    return request.param


def test_outputs_are_bit_identical(route, prefix, served):
    expected = route(prefix)
    with served(loads=1):
        assert route(prefix).tobytes() == expected.tobytes()


def test_a_cut_that_paddle_accepts_is_refused_until_the_plugin_is_disabled(route, prefix, served):
    parameters = prefix.with_suffix(".pdiparams")
    parameters.write_bytes(parameters.read_bytes()[:-1])
    with (
        served(errors=1),
        pytest.raises(RuntimeError, match=r"(?s)Unavailable.*loadcombine: .*record 5"),
    ):
        route(prefix)
    before = plugin.stats()
    route(prefix)
    assert plugin.stats() == before


def test_parameters_of_other_shapes_are_refused(route, prefix, exports, served):
    shutil.copy(exports / "other/m.pdiparams", prefix.with_suffix(".pdiparams"))
    with (
        served(errors=1),
        pytest.raises(
            ValueError, match=r"loadcombine: .*l.*_0.* shape \[(8, )?32\] where \[(8, )?16\]"
        ),
    ):
        route(prefix)


def test_jit_load_is_checked_without_the_info_file_too(prefix, exports, served):
    expected = by_jit_load(prefix)
    if not prefix.with_suffix(".pdmodel").exists():
        pytest.skip("only a .pdmodel is loaded another way without it")
    prefix.with_suffix(".pdiparams.info").unlink()
    with served(loads=1, errors=1):
        assert by_jit_load(prefix).tobytes() == expected.tobytes()
        shutil.copy(exports / "other/m.pdiparams", prefix.with_suffix(".pdiparams"))
        with pytest.raises(ValueError, match=r"shape \[(8, )?32\] where \[(8, )?16\]"):
            by_jit_load(prefix)


def test_the_shape_check_can_be_turned_off(prefix, exports, served, monkeypatch):
    shutil.copy(exports / "other/m.pdiparams", prefix.with_suffix(".pdiparams"))
    monkeypatch.setenv("LOADCOMBINE_CHECK_SHAPES", "0")
    with served(loads=1):
        layer = paddle.jit.load(str(prefix))
    assert [32] in [list(p.get_tensor().shape()) for p in layer.parameters()]


@pytest.mark.usefixtures("static_mode")
def test_a_second_model_may_reuse_the_names_in_a_scope(exports, served):
    executor = paddle.static.Executor(paddle.CPUPlace())

    def run(name):
        program, feeds, fetches = paddle.static.load_inference_model(
            str(exports / name / "m"), executor
        )
        return executor.run(program, {feeds[0]: INPUT}, fetches)[0].tobytes()

    expected = {}
    for name in ("net", "other"):
        with paddle.static.scope_guard(paddle.static.Scope()):
            expected[name] = run(name)
    assert expected["net"] != expected["other"]
    with served(loads=2):
        assert {name: run(name) for name in expected} == expected


def test_a_buffer_that_the_forward_pass_reshapes_is_not_a_mismatch(route, tmp_path, served):
    class Caching(paddle.nn.Linear):
        def __init__(self):
            super().__init__(8, 4)
            self.register_buffer("cache", paddle.ones([1, 4]))

        def forward(self, x):
            y = paddle.nn.functional.linear(x, self.weight, self.bias)
            paddle.assign(y, self.cache)
            return y + self.cache

    if paddle.__version__ >= "3":
        pytest.skip("it is Paddle 2 that exports and runs this on every route")
    paddle.jit.save(Caching(), str(tmp_path / "m"), [paddle.static.InputSpec([2, 8])])
    expected = route(tmp_path / "m")
    with served(loads=1):
        assert np.array_equal(route(tmp_path / "m"), expected)


def test_paddle_holds_our_buffers_and_keeps_them_after_disable(prefix, served):
    expected = by_jit_load(prefix)
    with served(loads=1):
        layer = paddle.jit.load(str(prefix))
    tensors = sorted(
        (p.get_tensor()._ptr(), -(-4 * int(p.numel()) // 64) * 64) for p in layer.parameters()
    )
    # They lie end to end, as in the loader's arena; Paddle's own are 4 KiB apart.
    assert [at + size for at, size in tensors[:-1]] == [at for at, _ in tensors[1:]]
    assert np.array_equal(layer(paddle.to_tensor(INPUT)).numpy(), expected)


def test_enabling_and_disabling_twice_is_harmless(prefix, served):
    plugin.disable()
    with served(loads=1):
        plugin.enable()
        by_jit_load(prefix)
    with pytest.raises(ValueError, match="mode"):
        plugin.enable(mode="other")


def test_any_fault_gives_the_same_output_or_its_cause(prefix, request):
    if not faults.is_preloaded():
        return faults.run_preloaded(request)
    routes = by_predictor, by_jit_load, by_load_inference_model
    unserved = {route: route(prefix).tobytes() for route in routes}
    plugin.enable()
    for route, expected in unserved.items():
        for calls, effect, cause in faults.READS[:3]:
            for outcome in faults.outcomes(partial(route, prefix), calls, effect):
                if isinstance(outcome, Exception):
                    assert cause in str(outcome)
                    outcome = route(prefix)
                assert outcome.tobytes() == expected

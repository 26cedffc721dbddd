"""The switch on a program that uses both Paddle's load_combine and its pickles."""

import json

import paddle
import pytest
from support.launching import python

import loadcombine

PROGRAM = """
import json, os, sys, paddle
state = paddle.jit.load(os.path.join(os.path.dirname(__file__), "model")).state_dict()
paddle.save(state, sys.argv[1])
print(json.dumps({name: float(t.sum()) for name, t in paddle.load(sys.argv[1]).items()}))
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """It loads the export "model" in its folder."""
    path = tmp_path_factory.mktemp("switch") / "program.py"
    path.write_text(PROGRAM)
    inputs = [paddle.static.InputSpec([1, 256])]
    paddle.jit.save(paddle.nn.Linear(256, 256), str(path.with_name("model")), inputs)
    return path


@pytest.fixture(scope="module")
def stock(script):
    sums = json.loads(python(script, script.with_name("stock.pdparams")).stdout)
    assert len(sums) == 2
    return sums


def run(script, *options, **variables):
    out = script.with_name("served.pdparams")
    return python("-m", "loadcombine.run", "--stats", *options, script, out, **variables)


def test_both_ways_of_loading_are_served(script, stock):
    result = run(script, "--strict")
    assert json.loads(result.stdout) == stock
    assert ": paddle: loads 1," in result.stderr
    assert ": paddle_io: loads 1," in result.stderr


def test_without_a_compiler_the_pickles_are_still_served(tmp_path, script, stock):
    result = run(
        script, CXX="/absent", LOADCOMBINE_CACHE=str(tmp_path), LOADCOMBINE_PADDLE_PREBUILT="0"
    )
    assert json.loads(result.stdout) == stock
    assert result.stderr.count("loadcombine: warning") == 1
    assert "Paddle's own load_combine: the Paddle plugin takes a C++ compiler" in result.stderr
    assert ": paddle: " not in result.stderr
    assert ": paddle_io: loads 1," in result.stderr


def test_a_plugin_that_the_program_enabled_outlives_disable(script):
    def loads_of_a_model():
        before = loadcombine.paddle.stats()["loads"]
        paddle.jit.load(str(script.with_name("model")))
        return loadcombine.paddle.stats()["loads"] - before

    loadcombine.enable(strict=True)
    loadcombine.disable()
    assert loads_of_a_model() == 0

    loadcombine.paddle.enable()
    try:
        loadcombine.enable(strict=True)
        loadcombine.disable()
        assert loads_of_a_model() == 1
    finally:
        loadcombine.paddle.disable()

"""A halved file beside the float32 program that it was made for."""

import numpy as np
import pytest
from support.indexed import indexed_file, plain_file
from support.records import Tensor, program

import loadcombine

HALVES = [(b"w", Tensor.of(np.float16([1, 2, 3])))]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "m.pdmodel").write_bytes(program({b"w": [3]}))
    (tmp_path / "m.pdiparams").write_bytes(indexed_file(HALVES))
    return tmp_path


def test_it_loads_as_stored(folder):
    assert Tensor.of(loadcombine.load(folder)["w"]) == HALVES[0][1]


def test_the_command_takes_it_and_verify_warns(folder, command):
    assert command("load", folder).stderr == b""
    assert b"1 tensor, so Paddle runs this model only with" in command("verify", folder).stderr


@pytest.mark.parametrize(
    "file", [plain_file(HALVES), indexed_file([(b"w", Tensor.of(np.float64([1, 2, 3])))])]
)
def test_any_other_change_of_dtype_is_refused(file, folder):
    (folder / "m.pdiparams").write_bytes(file)
    with pytest.raises(loadcombine.Error, match="where float32"):
        loadcombine.load(folder)

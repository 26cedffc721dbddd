"""load's casts, and what it says of a mapping."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.records import Tensor, dense_record


@pytest.fixture
def model(tmp_path):
    """No payload lies on a 64-byte boundary."""
    tensors = {"norm": np.ones(5, np.float32), "w": np.full(1001, 1000, np.float32)}
    save_file(tensors, tmp_path / "m.safetensors")
    return tmp_path / "m.safetensors"


@pytest.fixture
def load(command):
    return lambda *arguments: json.loads(command("load", "--json", *arguments).stdout)


def test_dtype_casts_all_but_what_is_kept(command, load, model):
    assert load(model, "--dtype", "float64")["tensor_bytes"] == 8 * 1006
    assert load(model, "--dtype", "bf16", "--keep-dtype", "n*")["tensor_bytes"] == 4 * 5 + 2 * 1001
    warning = command("load", model, "--dtype", "float8_e4m3fn").stderr
    assert b"1001 values overflowed float8_e4m3fn and became NaN" in warning
    command("load", model, "--dtype", "bf16", "--fp16", status=2)


def test_map_needs_only_the_alignment_of_an_element(load, model):
    report = load(model, "--mode", "map")
    assert (report["mapped_bytes"], report["copied"]) == (4 * 1006, [])


def test_map_says_what_it_copied_and_why(command, load, model):
    options = "--mode", "map", "--dtype", "float16", "--keep-dtype", "w"
    assert load(model, *options)["copied"] == [
        {"name": "norm", "bytes": 20, "reason": "it is cast"}
    ]
    lines = command("load", model, *options, text=True).stdout.splitlines()
    assert lines[0].endswith("4.00 kB mapped, and 20 B copied")
    assert lines[1:] == ["Copied 1 tensor, 20 B; norm: it is cast"]


def test_mapped_payloads_are_verified_on_request(command, load, tmp_path):
    payload = np.arange(1000, dtype=np.float32)
    plain, indexed = tmp_path / "plain", tmp_path / "indexed"
    plain.write_bytes(dense_record(Tensor.of(payload)))
    command("convert", plain, indexed)
    assert load(indexed, "--mode", "map", "--verify-mapped")["checked_bytes"] == payload.nbytes

    indexed.write_bytes(indexed.read_bytes().replace(payload.tobytes(), payload[::-1].tobytes()))
    assert load(indexed, "--mode", "map")["checked_bytes"] == 0
    assert (
        b"checksum" in command("load", indexed, "--mode", "map", "--verify-mapped", status=1).stderr
    )

"""Files that are parts of a checkpoint, and values that are not quite tensors."""

import argparse
import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import load_file, save
from support.records import tensors_of
from support.torch_files import state_dict, zip_file

W = np.float32([1, 2])


def test_one_shard_does_not_pass_for_the_model(run, tmp_path):
    first, second = (f"model-0000{i}-of-00002.safetensors" for i in (1, 2))
    (tmp_path / second).write_bytes(save({"b": W}))
    assert b"one shard of several" in run("convert", second, "out").stderr

    (tmp_path / first).write_bytes(save({"a": W}))
    for name in (first, second):
        assert run("load", name).stderr == b""
        assert b"Not verified: the rest of the model" in run("verify", name).stdout

    index = {"weight_map": {"a": first, "b": second}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    (tmp_path / "m-00001-of-00001.safetensors").write_bytes(save({"a": W}))
    for name in (".", "m-00001-of-00001.safetensors"):
        assert b"Not verified" not in run("verify", name).stdout


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_file_that_counts_its_ranks_is_called_a_shard(run, ranks):
    for settings in [
        {"mp_world_size": ranks},
        {"args": argparse.Namespace(tensor_model_parallel_size=ranks)},
        {"args": argparse.Namespace(pipeline_model_parallel_size=ranks)},
    ]:
        said = run("load", "-", input=pickle.dumps({"w": W, **settings})).stderr
        assert (b"one rank's shard" in said) == (ranks > 1)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_numpy_numbers_are_tensors_with_no_axes(read, run, protocol):
    values = {"w": W, "f": np.float32(2.5), "d": np.float64(-0.1), "i": np.int64(-7)}
    values |= {"b": np.bool_(True), "c": np.complex64(1 + 2j)}
    file = pickle.dumps(values, protocol)
    assert read("-", input=file) == tensors_of({k: np.asarray(v) for k, v in values.items()})
    assert run("load", "-", input=file).stderr == b""


def test_numbers_under_the_key_model_do_not_hide_the_weights(read):
    file = zip_file({"model": {"dropout": np.float32(0.5)}, "net": state_dict({"w": W})})
    expected = {"model.dropout": np.asarray(0.5, np.float32), "net.w": W}
    assert read("-", input=file) == tensors_of(expected)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{"base_code":{"magic":"pir"},\n"program":[1,,2]}', "`,2]}` at line 2, column 14"),
        ('{"base_code":{"magic":"pir"},\n\n"prog', "cut short at line 3, column 6"),
    ],
)
def test_an_error_in_a_json_program_has_its_place(refusal, tmp_path, text, place):
    (tmp_path / "m.json").write_text(text)
    (tmp_path / "m.pdiparams").write_bytes(b"")
    assert place in refusal("m.pdiparams")


def test_uint16_that_we_wrote_is_not_in_doubt(run, tmp_path):
    np.savez(tmp_path / "in.npz", w=np.uint16([1, 65535]))
    run("convert", "in.npz", "out.safetensors")
    result = run("inspect", "--json", "out.safetensors")
    found = json.loads(result.stdout)
    assert (result.stderr, found["metadata"], found["entries"][0]["dtype"]) == (b"", {}, "uint16")
    assert load_file(tmp_path / "out.safetensors")["w"].tolist() == [1, 65535]

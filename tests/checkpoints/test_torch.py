"""PyTorch's two containers. NumPy says what each view holds."""

import struct
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support.records import Tensor, program, tensors_of
from support.torch_files import (
    STORAGES,
    Call,
    Storage,
    legacy_file,
    state_dict,
    tensor,
    view,
    zip_file,
    zip_members,
    zipped,
)

ARRAYS = {name: Tensor.random(name, [2, 3]).array() for name in STORAGES}
W, V = np.arange(6, dtype=np.float32).reshape(2, 3), np.int64([7, 8])

each_container = pytest.mark.parametrize("container", [zip_file, legacy_file])


@pytest.fixture
def read_file(read, tmp_path):
    def tensors_in(file, *arguments):
        (tmp_path / "in").write_bytes(file)
        return read("in", *arguments)

    return tensors_in


@each_container
@pytest.mark.parametrize("protocol", [2, 4])
def test_every_storage_class_in_order(read_file, container, protocol):
    found = read_file(container(state_dict(ARRAYS), protocol))
    assert list(found.items()) == list(tensors_of(ARRAYS).items())


@each_container
def test_seeded_views_of_shared_storages(read_file, container):
    random = np.random.default_rng(1)
    types = "uint8", "int16", "float32", "float64", "complex128"
    storages = [Storage(Tensor.random(name, [400_000]).array()) for name in types]
    views, expected = {}, {}
    for number in range(300):
        storage = storages[number % len(storages)]
        shape = random.choice([0, 1, 2, 3, 7, 12], random.integers(5), p=[0.05] + [0.19] * 5)
        strides = random.choice([0, 1, 2, 7, 12, 84, 8000], len(shape))
        offset = int(random.integers(100))
        views[str(number)] = view(storage, offset, shape.tolist(), strides.tolist())
        array = storage.array[offset:]
        expected[str(number)] = as_strided(array, shape, strides * array.itemsize)
    assert read_file(container(views)) == tensors_of(expected)


def test_views_larger_than_a_tile(read_file):
    array = Tensor.random("int32", [2, 2101, 2003]).array()
    storage, expected = Storage(array), {"t": array.T, "channels last": array.transpose(0, 2, 1)}
    views = {n: view(storage, 0, a.shape, [s // 4 for s in a.strides]) for n, a in expected.items()}
    assert read_file(zip_file(views)) == tensors_of(expected)


def test_a_zip_that_another_tool_compressed(read_file):
    file = zipped(zip_members(state_dict(ARRAYS)), zipfile.ZIP_DEFLATED)
    assert read_file(file) == tensors_of(ARRAYS)


def training_checkpoint():
    weights = state_dict({"w": W})
    weights["p"] = Call("torch._utils._rebuild_parameter", tensor(V), True, OrderedDict())
    cycle = []
    cycle.append(cycle)
    return {
        "epoch": 3,
        "config": Call("omegaconf.DictConfig", state={"rate": 0.1, "cycle": cycle, "n": 1 << 70}),
        "state_dict": weights,
        "optimizer": {"state": {0: {"average": tensor(V)}}, "groups": [{"params": [0]}]},
    }


@each_container
def test_entries_of_a_training_checkpoint(read_file, run, refusal, container):
    file = container(training_checkpoint())
    assert read_file(file) == tensors_of({"w": W, "p": V})
    assert b"also tensors under optimizer" in run("inspect", "in").stderr
    assert read_file(file, "--entry", "optimizer.state") == tensors_of({"0.average": V})
    everything = ["state_dict.w", "state_dict.p", "optimizer.state.0.average"]
    assert list(read_file(file, "--entry", ".")) == everything
    assert "only under optimizer and state_dict" in refusal("in", "--entry", "ema")


def test_tensors_with_no_name_are_pointed_out(run):
    weights = {"w": tensor(W), "array": V}
    assert run("inspect", "-", input=zip_file(weights)).stderr == b""
    weights["grid"] = [[0] * 600] * 600
    weights["w"].state = {"scale": tensor(V)}
    weights["settings"] = Call("argparse.Namespace", state={"mean": W})
    said = run("inspect", "-", input=zip_file(weights)).stderr
    assert b": w.scale, grid and settings are left out" in said
    assert said.count(b"\n") == 1


def test_its_layout_is_pointed_out_on_the_way_to_paddle(run, tmp_path):
    (tmp_path / "m.pdmodel").write_bytes(program({b"q": [2, 2], b"w": [2, 3]}))
    (tmp_path / "rules").write_text("transpose w")
    square, arguments = W[:, :2], ["convert", "-", "m.pdiparams"]
    file = zip_file(state_dict({"q": square, "w": W}))
    assert b"out by in" in run(*arguments, input=file).stderr
    file = zip_file(state_dict({"q": square, "w": W.T}))
    assert b"1 square one, such as q" in run(*arguments, "--rename", "rules", input=file).stderr


def test_a_trainers_state_is_not_taken_for_the_model(refusal, tmp_path):
    file = zip_file(state_dict({"w": W}))
    (tmp_path / "optimizer.pt").write_bytes(file)
    refusal(".")
    for name in ("other.pt", "pytorch_model-00001-of-00002.bin"):
        (tmp_path / name).write_bytes(file)
    assert "shards but not their" in refusal(".")


def test_nothing_is_run(read_file, tmp_path):
    file = zip_file({"hook": Call("os.mkdir", str(tmp_path / "made")), "w": tensor(W)})
    assert read_file(file) == tensors_of({"w": W})
    assert not (tmp_path / "made").exists()


@each_container
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (view(Storage(W), 1, [2, 3], [3, 1]), "leaves its storage of 6"),
        (view(Storage(W), 0, [3, 3], [1 << 62, 1 << 62]), "leaves its storage of 6"),
        (view(Storage(W), 0, [2], [-1]), "malformed"),
        (view(Storage(W), -1, [2], [1]), "malformed"),
        (view(Storage(W), 0, [2, 3], [1]), "malformed"),
        (view(Storage(W), 0, [1] * 10, [1] * 10), "rank=N"),
        (view(Storage(W), 0, [1 << 30], [0]), "expansion=N"),
        (view(Storage(W), 0, [6], [1], {"neg": True}), "resolve_neg"),
        (Call("torch._utils._rebuild_sparse_tensor", 0, (tensor(W),)), "to_dense()"),
        (Call("models.Net", state={"_parameters": {"w": tensor(W)}}), "save its state_dict()"),
        (Call("torch._utils._rebuild_meta_tensor_no_storage"), "has no values"),
        (Storage(W), "not a tensor"),
        ({"a.b": tensor(W), "a": {"b": tensor(W)}}, 'two tensors are named "x.a.b"'),
        ({"k" * 5000: tensor(W)}, "a name at most 4096"),
        (7, "holds no tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_dense_tensor(refusal, container, value, cause):
    message = refusal(container({"x": value}))
    assert message.startswith("loadcombine: bad: ")
    assert cause in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"constants.pkl": b""}, "TorchScript"),
        ({"byteorder": b"big"}, "big-endian"),
        ({"data/0": None}, 'storage "0" is not in the file'),
        ({"data/0": b"123"}, "3 bytes where 24"),
        ({"data.pkl": b"(dp0\n."}, "protocol 0"),
        ({"data.pkl": b"\x80\x02\xff"}, "unknown operation 0xff"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_zip_with_wrong_members(refusal, changes, cause):
    members = {**zip_members({"w": tensor(W)}), **changes}
    assert cause in refusal(zipped({n: data for n, data in members.items() if data is not None}))


@pytest.mark.parametrize("part", [W.tobytes(), b"weight"], ids=["storage", "pickle"])
def test_a_flipped_bit_shows_by_the_zip_checksum(refusal, run, part):
    file = zip_file({"weight": tensor(W)}).replace(part, bytes([part[0] ^ 1]) + part[1:])
    assert "CRC" in refusal(file)
    run("verify", "bad", status=1)


@each_container
def test_a_file_cut_at_every_length(run, container):
    file = container({"w": tensor(W)})
    for length in range(1, len(file)):
        run("load", "-", input=file[:length], status=1)


def test_a_legacy_storage_of_another_length(refusal):
    file = legacy_file({"w": tensor(W)})
    assert "1 byte left over" in refusal(file + b"x")
    assert "not as the pickle describes" in refusal(file[:-32] + struct.pack("<q", 5) + file[-24:])


def test_a_checkpoint_is_not_overwritten_by_another_format(refusal, tmp_path):
    for container in (zip_file, legacy_file):
        (tmp_path / "model.bin").write_bytes(container({"w": tensor(W)}))
        assert "would be lost" in refusal("model.bin", out="model.bin")
    assert "another format" in refusal("model.bin", out="pytorch_model.bin")

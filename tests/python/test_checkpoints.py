"""Checkpoints that Paddle writes and reads, and each of Python's ways into one."""

import io
import pickle

import numpy as np
import pytest
from support.paddle_process import run_paddle
from support.records import Tensor, program, tensors_of
from support.torch_files import Storage, legacy_file, view, zip_file

import loadcombine

W = np.random.default_rng(0).normal(size=(300, 500)).astype(np.float32)
ARRAYS = {"w": W, "t": W.T}
STORAGE = Storage(W)
VIEWS = {"w": view(STORAGE, 0, W.shape, [500, 1]), "t": view(STORAGE, 0, W.T.shape, [1, 500])}
FILES = {
    "torch": zip_file(VIEWS),
    "legacy": legacy_file(VIEWS),
    "protocol 2": pickle.dumps(ARRAYS, 2),
    "protocol 4": pickle.dumps(ARRAYS, 4),
}


@pytest.fixture(params=[*FILES, "safetensors"])
def path(request, tmp_path):
    if request.param in FILES:
        (tmp_path / "in").write_bytes(FILES[request.param])
        return tmp_path / "in"
    loadcombine.save(ARRAYS, tmp_path / "in.safetensors")
    return tmp_path / "in.safetensors"


def test_from_memory_or_a_stream(path):
    data = path.read_bytes()
    for source in (data, io.BufferedReader(io.BytesIO(data))):
        assert tensors_of(loadcombine.load(source)) == tensors_of(ARRAYS)


def test_from_a_url(path):
    pytest.importorskip("fsspec")
    assert tensors_of(loadcombine.load(path.as_uri())) == tensors_of(ARRAYS)


def test_modes_casts_slices_and_shards(path):
    for mode in ("copy", "direct", "map"):
        assert tensors_of(loadcombine.load(path, mode=mode)) == tensors_of(ARRAYS)
    halves = loadcombine.load(path, fp16=True, only="t")
    assert tensors_of(halves) == tensors_of({"t": W.T.astype(np.float16)})
    shard = loadcombine.load(path, shard=loadcombine.Shard(1, 2, {"*": 1}))
    assert tensors_of(shard) == tensors_of({"w": W[:, 250:], "t": W.T[:, 150:]})
    with loadcombine.open(path) as reader:
        assert Tensor.of(reader.slice("t")[7:400:3, -5:]) == Tensor.of(W.T[7:400:3, -5:])


def test_copied_tensors_of_one_storage_are_independent(path):
    loaded = loadcombine.load(path)
    loaded["w"][:] = 0
    assert Tensor.of(loaded["t"]) == Tensor.of(W.T)


def test_an_entry_and_a_program_in_memory():
    file = zip_file({"model": VIEWS, "ema": {"w": VIEWS["t"]}})
    with pytest.warns(loadcombine.LoadWarning, match="also tensors under ema"):
        assert list(loadcombine.load(file)) == ["w", "t"]
    assert tensors_of(loadcombine.load(file, entry="ema")) == tensors_of({"w": W.T})
    with pytest.raises(loadcombine.Error, match="transpose"):
        loadcombine.load(file, entry="ema", program=program({b"w": W.shape}))


def test_convert_reports_its_changes(tmp_path):
    (tmp_path / "rules").write_text("drop t\nrename w x\ntranspose x\ndrop typo")
    (tmp_path / "vocab.txt").write_text("a\nb\n")
    out = tmp_path / "out"
    options = {"rename": tmp_path / "rules", "dtype": "float16", "metadata": {"by": "me"}}
    for dry_run in (True, False):
        with pytest.warns(loadcombine.LoadWarning, match="line 4: no name matches"):
            converted = loadcombine.convert(
                FILES["torch"],
                out,
                dry_run=dry_run,
                vocabs={"v": tmp_path / "vocab.txt"},
                **options,
            )
        assert out.exists() != dry_run
        assert converted == loadcombine.Converted(
            out,
            ["v", "x"],
            [
                loadcombine.Change("w", "x", (300, 500), (500, 300), ("transpose",)),
                loadcombine.Change("t", None, (500, 300), (500, 300), ()),
            ],
        )
    with loadcombine.open(out) as reader:
        assert reader.metadata == {"by": "me", "linear_layout": "custom"}
        assert Tensor.of(reader["x"]) == Tensor.of(W.T.astype(np.float16))
        assert reader["v"] == {"a": 0, "b": 1}


def test_failures_leave_no_file(tmp_path):
    with pytest.raises(ValueError, match="floating"):
        loadcombine.convert(FILES["torch"], tmp_path / "out", dtype="int8")
    with pytest.raises(loadcombine.Error, match="another format"):
        loadcombine.convert(FILES["torch"], tmp_path / "out.pt")
    with pytest.raises(loadcombine.Error, match="v: only a combined file"):
        loadcombine.save({"w": W, "v": {"a": 1}}, tmp_path / "out.safetensors")
    with pytest.raises(loadcombine.Error, match="only a combined file can be plain"):
        loadcombine.save({"w": W}, tmp_path / "out.pdparams", indexed=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error::loadcombine.LoadWarning")
@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_what_paddle_saves(tmp_path, protocol):
    paddle = pytest.importorskip("paddle")
    layer = paddle.nn.Sequential(paddle.nn.Linear(30, 40), paddle.nn.BatchNorm1D(40))
    state = dict(layer.state_dict())
    for dtype in ("float16", "bfloat16", "int64", "bool", "complex64"):
        state[dtype] = paddle.to_tensor(W[:3] * 9).astype(dtype)
    expected = {name: Tensor.of(value.numpy()) for name, value in state.items()}
    expected["bfloat16"].dtype = "bfloat16"
    path = str(tmp_path / "w.pdparams")
    paddle.save(state, path, protocol=protocol)
    assert tensors_of(loadcombine.load(path)) == expected
    paddle.save({"model": state, "epoch": 1}, path, protocol=protocol)
    with pytest.warns(loadcombine.LoadWarning, match="epoch is left out"):
        assert tensors_of(loadcombine.load(path)) == expected
    paddle.save([state["int64"], state["bool"].value().get_tensor()], path, protocol=protocol)
    assert tensors_of(loadcombine.load(path)) == {"0": expected["int64"], "1": expected["bool"]}


def test_paddle_loads_what_is_saved(tmp_path):
    paddle = pytest.importorskip("paddle")
    types = "float16", "bfloat16", "float64", "int8", "uint8", "int16", "int64", "complex128"
    arrays = {dtype: Tensor.random(dtype, [2, 3]).array() for dtype in types}
    arrays |= {"bool": np.eye(2, dtype=bool), "scalar": np.array(1.5, np.float32), **ARRAYS}
    loadcombine.save(arrays, tmp_path / "w.pdparams")
    loaded = paddle.load(str(tmp_path / "w.pdparams"))
    assert list(loaded) == list(arrays)
    for name, array in arrays.items():
        assert loaded[name].dtype == getattr(paddle, array.dtype.name)
        assert (loaded[name].shape, loaded[name].numpy().tobytes()) == (
            list(array.shape),
            array.tobytes(),
        )


def test_an_export_is_edited_by_layer_names_and_runs_again(tmp_path):
    pytest.importorskip("paddle")
    code = """
        import sys, numpy as np, paddle, loadcombine
        folder = sys.argv[1]
        def new_net():
            return paddle.nn.Sequential(*(paddle.nn.Linear(4, 4) for _ in range(11)))
        net, x = new_net(), paddle.rand([2, 4])
        paddle.jit.save(net, f"{folder}/m", [paddle.static.InputSpec([2, 4])])

        loadcombine.convert(f"{folder}/m", f"{folder}/w.pdparams")
        twin = new_net()
        assert twin.set_state_dict(paddle.load(f"{folder}/w.pdparams")) == ([], [])
        np.testing.assert_array_equal(twin(x), net(x))

        weights = loadcombine.load(f"{folder}/m", layer_names=True)
        weights["2.bias"] += 1
        twin[2].bias.set_value(twin[2].bias + 1)
        loadcombine.save(weights, f"{folder}/edited.safetensors")
        loadcombine.convert(f"{folder}/edited.safetensors", f"{folder}/m.pdiparams")
        np.testing.assert_allclose(paddle.jit.load(f"{folder}/m")(x), twin(x), rtol=1e-5)
        assert not np.allclose(twin(x), net(x))
    """
    run_paddle(code, tmp_path, legacy=True)

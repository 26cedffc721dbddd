"""Checkpoints that two real ranks of each framework save, on the loopback address."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from support.ranks import run_ranks

import loadcombine

pytestmark = pytest.mark.filterwarnings("ignore::loadcombine.LoadWarning")


def saved_by_two_ranks(framework, folder):
    script = Path(__file__).with_name(f"save_with_{framework}.py")
    run_ranks(2, lambda rank: [sys.executable, script, str(rank), folder], cwd=folder, timeout=300)
    return folder


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def by_torch(torch, tmp_path_factory):
    return saved_by_two_ranks("torch", tmp_path_factory.mktemp("torch"))


@pytest.fixture(scope="module")
def paddle():
    return pytest.importorskip("paddle", "3.3")


@pytest.fixture(scope="module")
def by_paddle(paddle, tmp_path_factory):
    return saved_by_two_ranks("paddle", tmp_path_factory.mktemp("paddle"))


def bits(value):
    """The same structure, with each tensor of either framework as its dtype, shape and bytes."""
    if isinstance(value, dict):
        return {key: bits(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(bits, value))
    if type(value).__module__.startswith("torch"):
        data = value.contiguous().view(-1).view(sys.modules["torch"].uint8)
        return value.dtype, tuple(value.shape), data.numpy().tobytes()
    if type(value).__module__.startswith("paddle"):
        return value.dtype, tuple(value.shape), value.numpy().tobytes()
    return value


TORCH_FORMS = [
    "run",
    "file-for-each-piece",
    "safetensors-format",
    "without-collectives",
    "hugging-face",
    "rank-files",
]


@pytest.mark.parametrize("form", TORCH_FORMS)
def test_torchs_tensors(torch, by_torch, tmp_path, form):
    expected = bits(torch.load(by_torch / "whole.pt"))
    assert bits(loadcombine.load(by_torch / form, framework="torch")) == expected

    from safetensors.torch import load_file

    loadcombine.convert(by_torch / form, tmp_path / "merged.safetensors")
    assert bits(load_file(tmp_path / "merged.safetensors")) == expected


@pytest.mark.filterwarnings("error")
def test_torchs_structure(torch, by_torch):
    expected = bits(torch.load(by_torch / "run.pt"))
    assert bits(loadcombine.load(by_torch / "run", framework="torch", nested=True)) == expected
    for entry, part in [
        ("optim.param_groups", expected["optim"]["param_groups"]),
        ("pair.1", "text"),
    ]:
        ours = loadcombine.load(by_torch / "run", framework="torch", nested=True, entry=entry)
        assert bits(ours) == part


def test_the_structure_of_the_ranks_files(torch, by_torch):
    ours = loadcombine.load(by_torch / "rank-files", framework="torch", nested=True, entry="optim")
    assert bits(ours) == bits(torch.load(by_torch / "run.pt")["optim"])


def test_three_ranks_take_their_shards(torch, by_torch):
    whole = torch.load(by_torch / "whole.pt")["columns"]
    for rank, axis in itertools.product(range(3), range(2)):
        shard = loadcombine.Shard(rank, 3, {"columns": axis})
        ours = loadcombine.load(by_torch / "run", framework="torch", only="columns", shard=shard)
        assert torch.equal(ours["columns"], whole.tensor_split(3, axis)[rank])


def test_one_ranks_file(torch, by_torch):
    whole = torch.load(by_torch / "whole.pt")
    with pytest.warns(loadcombine.LoadWarning, match=r"one rank's shard.*full_tensor"):
        ours = loadcombine.load(
            by_torch / "rank-files/model_world_size_2_rank_1.pt", framework="torch"
        )
    assert "columns" not in ours
    assert torch.equal(ours["columns._local_tensor"], whole["columns"].chunk(2, 1)[1])
    assert torch.equal(ours["replicated"], whole["replicated"])


def test_an_extension_is_refused_by_name(by_torch):
    with pytest.raises(loadcombine.Error, match=r"the extension stream\.unchanged/1"):
        loadcombine.load(by_torch / "extension")


def test_dtensors_on_a_mesh_of_two_axes(torch, tmp_path):
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
    from torch.distributed.tensor.placement_types import _StridedShard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    whole = torch.arange(70.0).reshape(10, 7)
    placements = {
        "grid": [Shard(0), Shard(1)],
        "twice": [Shard(1), Shard(1)],
        "hybrid": [Replicate(), Shard(0)],
        "strided": [_StridedShard(0, split_factor=2), Shard(0)],
    }
    for rank in range(6):
        torch.distributed.init_process_group("fake", rank=rank, world_size=6, store=FakeStore())
        try:
            mesh = init_device_mesh("cpu", (3, 2), mesh_dim_names=("dp", "tp"))
            state = {
                n: distribute_tensor(whole, mesh, p, src_data_rank=None)
                for n, p in placements.items()
            }
            state["part"] = distribute_tensor(whole, mesh["tp"], [Shard(1)], src_data_rank=None)
            torch.save(state, tmp_path / f"rank{rank}.pt")
        finally:
            torch.distributed.destroy_process_group()
    assert bits(loadcombine.load(tmp_path, framework="torch")) == dict.fromkeys(state, bits(whole))


def paddles_own(paddle, folder):
    whole = paddle.load(str(folder / "whole.pdparams"))
    _, shape, data = bits(whole["float8_e4m3fn"])  # paddle.load gives it as int8.
    return bits(whole) | {"float8_e4m3fn": (paddle.float8_e4m3fn, shape, data)}


@pytest.mark.parametrize("form", ["plain", "safetensors", "replicas", "run"])
def test_paddles_tensors(paddle, by_paddle, form):
    ours = loadcombine.load(by_paddle / form, framework="paddle")
    assert bits(ours) == paddles_own(paddle, by_paddle)


def test_paddles_structure(paddle, by_paddle):
    model = paddles_own(paddle, by_paddle)
    ours = loadcombine.load(by_paddle / "run", framework="paddle", nested=True)
    assert bits(ours) == {"model": model, "optim": {"m": model["rows"]}}
    assert loadcombine.load(by_paddle / "run/0.metadata") == {"old": np.float32(2.5)}

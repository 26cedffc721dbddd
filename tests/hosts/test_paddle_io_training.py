"""Training runs, distributed checkpoints and very large arrays, served and unserved."""

import filecmp
import sys

import numpy as np
import paddle
import pytest
from support.checkpoint_objects import digest
from support.paths import ROOT
from support.ranks import run_ranks
from support.served_paddle import served

needs_paddle_3 = pytest.mark.skipif(
    paddle.__version__ < "3", reason="Paddle 2's load_state_dict needs a GPU"
)


@pytest.fixture
def long(request):
    if not request.config.option.long:
        pytest.skip("run with --long")


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def new_run(seed):
    paddle.seed(seed)
    with paddle.utils.unique_name.guard():
        layers = paddle.nn.Linear(128, 160), paddle.nn.BatchNorm1D(160), paddle.nn.Linear(160, 128)
        model = paddle.nn.Sequential(*layers)
    rate = paddle.optimizer.lr.StepDecay(0.01, 2)
    return model, paddle.optimizer.AdamW(rate, parameters=model.parameters()), rate


def train(model, optimizer, rate, steps):
    with paddle.utils.unique_name.guard():
        for step in steps:
            batch = paddle.to_tensor(np.random.default_rng(step).random((8, 128), np.float32))
            paddle.nn.functional.mse_loss(model(batch), batch).backward()
            optimizer.step()
            optimizer.clear_grad()
            rate.step()
    return {name: digest(tensor.numpy()) for name, tensor in model.state_dict().items()}


def interrupted_run(folder):
    """Resumes once from two files, and once from a nested checkpoint."""
    model, optimizer, rate = new_run(1)
    train(model, optimizer, rate, range(3))
    paddle.save(model.state_dict(), str(folder / "model.pdparams"))
    paddle.save(optimizer.state_dict(), str(folder / "model.pdopt"))

    model, optimizer, rate = new_run(2)
    model.set_state_dict(paddle.load(str(folder / "model.pdparams")))
    optimizer.set_state_dict(paddle.load(str(folder / "model.pdopt")))
    train(model, optimizer, rate, range(3, 6))
    both = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 6}
    paddle.save(both, str(folder / "checkpoint"))

    model, optimizer, rate = new_run(3)
    both = paddle.load(str(folder / "checkpoint"))
    model.set_state_dict(both["model"])
    optimizer.set_state_dict(both["optimizer"])
    return train(model, optimizer, rate, range(both["step"], 9)), files_in(folder)


def test_a_resumed_run_is_the_same_served_unserved_and_uninterrupted(tmp_path):
    stock = interrupted_run(tmp_path / "stock")
    with served() as counts:
        assert interrupted_run(tmp_path / "served") == stock
    assert stock[0] == train(*new_run(1), range(9))
    assert counts == {"saves": 3, "loads": 3, "tensors": 12, "bytes": 12 * 128 * 160 * 4}


def test_a_distributed_checkpoint_has_the_same_files(tmp_path):
    state = new_run(1)[0].state_dict()
    paddle.distributed.save_state_dict(state, str(tmp_path / "stock"))
    with served() as counts:
        paddle.distributed.save_state_dict(state, str(tmp_path / "served"))
    assert counts == {"saves": 2}
    assert files_in(tmp_path / "served") == files_in(tmp_path / "stock")


@needs_paddle_3
def test_a_distributed_checkpoint_is_loaded(tmp_path):
    saved, loaded = new_run(1)[0].state_dict(), new_run(2)[0].state_dict()
    paddle.distributed.save_state_dict(saved, str(tmp_path))
    with served() as counts:
        paddle.distributed.load_state_dict(loaded, str(tmp_path))
    assert (counts["loads"], counts["tensors"]) == (1, 2)  # The metadata has no large array.
    assert all(np.array_equal(saved[name].numpy(), loaded[name].numpy()) for name in saved)


# Each rank has tensors of its own, since on a CPU Paddle cannot pass one between ranks.
RANK = """
import sys
import numpy as np, paddle, paddle.distributed as distributed
from support.served_paddle import served

distributed.init_parallel_env()
rank = distributed.get_rank()
values = np.random.default_rng(rank).random((300, 300), np.float32)
state, target = {f"w{rank}": paddle.to_tensor(values)}, {f"w{rank}": paddle.zeros([300, 300])}
distributed.save_state_dict(state, f"{sys.argv[1]}/stock")
with served() as counts:
    distributed.save_state_dict(state, f"{sys.argv[1]}/served")
    distributed.barrier()
    distributed.load_state_dict(target, f"{sys.argv[1]}/served")
assert np.array_equal(target[f"w{rank}"].numpy(), values)
assert counts["saves"] >= 1 and counts["loads"] == 1, counts
distributed.barrier()
"""


@needs_paddle_3
@pytest.mark.usefixtures("long")
def test_two_ranks_save_and_load(tmp_path):
    run_ranks(2, lambda _: [sys.executable, "-c", RANK, tmp_path], cwd=ROOT / "tests", timeout=120)
    assert files_in(tmp_path / "served") == files_in(tmp_path / "stock")


@pytest.mark.usefixtures("long")
@pytest.mark.parametrize(
    ("protocol", "gibibytes", "payloads"), [(2, 1, 2), (3, 1, 2), (4, 4, 1)], ids=str
)
def test_very_large_arrays(tmp_path, protocol, gibibytes, payloads):
    """Protocols 2 and 3 split an array of 1 GiB, and protocol 4 has another opcode from 4 GiB."""
    stock, ours = tmp_path / "stock", tmp_path / "served"
    tensor = paddle.arange((gibibytes << 27) + (1 << 14), dtype="int64").reshape([-1, 128])
    expected = tensor.shape, digest(tensor.numpy())
    state = {"large": tensor, "small": paddle.ones([3])}
    try:
        paddle.save(state, str(stock), protocol)
        with served() as counts:
            paddle.save(state, str(ours), protocol)
            del state, tensor
            loaded = paddle.load(str(ours))
        assert filecmp.cmp(stock, ours, shallow=False)
    finally:
        stock.unlink(missing_ok=True)
        ours.unlink(missing_ok=True)
    assert (loaded["large"].shape, digest(loaded["large"].numpy())) == expected
    assert [*loaded] == (["large", "small"] if protocol == 4 else ["small", "large"])
    assert (counts["saves"], counts["loads"], counts["tensors"]) == (1, 1, payloads)

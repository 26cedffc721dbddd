"""The tensor-parallel examples, under each framework's launcher, on the loopback address."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from support.paths import ROOT

import loadcombine


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launcher_of(framework):
    if framework == "paddle":
        where = [f"--master=127.0.0.1:{free_port()}", "--host=127.0.0.1"]
        return ["paddle.distributed.launch", "--nproc_per_node=2", *where]
    where = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return ["torch.distributed.run", "--nproc-per-node=2", *where]


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_two_ranks_give_one_processs_output(framework, tmp_path):
    pytest.importorskip(framework)
    random = np.random.default_rng(0)
    shapes = {"down.bias": [8], "down.weight": [301, 8], "up.bias": [301], "up.weight": [16, 301]}
    # Small whole numbers add up exactly, in any order.
    weights = {name: np.float32(random.integers(-3, 4, shape)) for name, shape in shapes.items()}
    x = np.float32(random.integers(-3, 4, [5, 16]))
    loadcombine.save(weights, tmp_path / "model")
    np.save(tmp_path / "x.npy", x)

    example = ROOT / f"examples/tensor_parallel_{framework}.py"
    subprocess.run(
        [sys.executable, "-m", *launcher_of(framework), example, "model", "x.npy", "y.npy"],
        cwd=tmp_path,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "POD_IP": "127.0.0.1"},
        check=True,
        timeout=180,
    )
    hidden = np.maximum(x @ weights["up.weight"] + weights["up.bias"], 0)
    expected = hidden @ weights["down.weight"] + weights["down.bias"]
    assert np.array_equal(np.load(tmp_path / "y.npy"), expected)

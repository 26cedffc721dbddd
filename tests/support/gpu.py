"""Running programs on the simulated CUDA device."""

import os

import pytest

from support.paths import BUILD


def simulated_gpu(**variables):
    """The environment for a process that is to find the simulated driver."""
    folder = BUILD / "simulated-cuda"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the simulated device is not built")
    return {**os.environ, "LD_LIBRARY_PATH": str(folder), **variables}


def no_gpu():
    """The environment for a process that is to find none, whatever this machine has."""
    return {**os.environ, "CUDA_VISIBLE_DEVICES": ""}

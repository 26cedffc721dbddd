"""The plugin's GPU place, with stand-ins for the GPU and for Paddle's pool and stream."""

import subprocess

import numpy as np
from support.cpp_program import compile_unit, link, needs_libpython
from support.gpu import simulated_gpu
from support.records import Tensor, dense_record

import loadcombine.paddle as plugin


@needs_libpython
def test_both_hooks_load_into_paddles_pool_on_its_stream(tmp_path):
    environment = simulated_gpu()
    for name, tensors in (("one", [[1, 2], [3]]), ("two", [[4, 5], [6]])):
        records = (dense_record(Tensor.of(np.float32(values))) for values in tensors)
        (tmp_path / name).write_bytes(b"".join(records))
    compile_unit("tests/plugin/gpu_program.cc", tmp_path / "unit.o")
    link(tmp_path / "unit.o", tmp_path / "program", "-rdynamic", plugin.library_path())
    command = ["./program", "one", "two"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=60)
    assert printed.splitlines() == [
        "json: Place(gpu:1) pooled 1 2",
        "json: Place(gpu:1) pooled 3",
        "kernel: Place(gpu:1) pooled 6",
        "alias: Place(gpu:1) pooled 4 5",
        "in place: Place(gpu:1) pooled 3",
        "1 in place",
        "staged: Place(cpu) 3",
        "left to Paddle",
        "4 served, 1 delegated",
    ]

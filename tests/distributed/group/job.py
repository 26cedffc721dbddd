"""A rank's framework, the models that the real libraries write, and a store that counts bytes."""

import contextlib
import datetime
import functools
import inspect
import re
import tarfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from support.network.http_store import http_store

import loadcombine

SHAPES = {
    "embedding": (4001, 512),  # Two thirds of the model.
    "up": (256, 2050),
    "down": (2050, 256),
    "bias": (257,),
    "scale": (),
    "empty": (0, 3),
}
VOCAB = {f"token{i}": i for i in range(3000)}


@functools.cache
def weights():
    random = np.random.default_rng(0)
    floats = {name: np.array(random.random(shape, np.float32)) for name, shape in SHAPES.items()}
    return floats | {"ids": np.arange(600)}


def assert_equal(found, expected):
    assert sorted(found) == sorted(expected)
    for name, array in expected.items():
        value = np.asarray(found[name])
        assert value.dtype == array.dtype, name
        assert np.array_equal(value, array), name


def scenarios(framework):
    """By name. One that starts with a framework's name is for that one only."""
    from distributed.group import failing, reading, streaming

    others = tuple(f"{name}_" for name in JOBS if name != framework)
    return {
        name: function
        for module in (reading, streaming, failing)
        for name, function in vars(module).items()
        if inspect.isfunction(function)
        and function.__module__ == module.__name__
        and not name.startswith(("_", *others))
    }


def _bytes_read_from_files():
    return int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0])


class Job(contextlib.ExitStack):
    """Rank 0 writes the files, and runs the store."""

    def __init__(self, rank, size, folder):
        super().__init__()
        self.rank, self.size, self.folder, self.last = rank, size, folder, size - 1
        self.group = self.join()
        if rank == 0:
            self.write_shared_formats()
            self.write_own_formats()
            self.store = self.enter_context(http_store(folder))
            (folder / "url").write_text(self.store.url)
        self.check_group()
        self.url = (folder / "url").read_text()
        self.formats = sorted(path.name for path in folder.glob("model*"))
        self.model = folder / "model.safetensors"

    def write_shared_formats(self):
        folder = self.folder
        safetensors.numpy.save_file(weights(), folder / "model.safetensors")
        np.savez(folder / "model.npz", **weights())
        loadcombine.save(weights(), folder / "model-indexed.pdiparams")
        with tarfile.open(folder / "model.tar", "w") as archive:
            archive.add(folder / "model.safetensors", "model.safetensors")

    def check_group(self):
        """Fails or hangs if a load has left a collective pending on some rank."""
        assert self.total(self.rank + 1) == self.size * (self.size + 1) // 2

    def once(self, action):
        """On rank 0. All ranks fail if it does, and so stay in step."""
        is_done = False
        try:
            if self.rank == 0:
                action()
            is_done = True
        finally:
            assert self.total(int(is_done)) == self.size

    @contextlib.contextmanager
    def reading(self, size, times=1.0, slack=0.15):
        """Asserts what the store sends, or the ranks read from files, in times `size`."""
        self.once(lambda: self.store.link.reset())
        before = _bytes_read_from_files()
        yield
        from_files = self.total(_bytes_read_from_files() - before)
        from_store = self.total(self.store.link.bytes_sent if self.rank == 0 else 0)
        found = (from_files + from_store) / size
        assert times * 0.98 <= found <= times + slack, found


class TorchJob(Job):
    framework = "torch"

    def join(self):
        import torch
        import torch.distributed

        self.torch, self.distributed = torch, torch.distributed
        self.distributed.init_process_group(
            "gloo",
            f"file://{self.folder}/rendezvous",
            timeout=datetime.timedelta(seconds=60),
            world_size=self.size,
            rank=self.rank,
        )
        self.callback(self.distributed.destroy_process_group)
        return self.distributed.group.WORLD

    def write_own_formats(self):
        state = {name: self.torch.from_numpy(array) for name, array in weights().items()}
        self.torch.save(state, self.folder / "model.pt")
        state["up"] = state["up"].T.contiguous().T
        self.torch.save(state, self.folder / "model-transposed.pt")

    def total(self, number):
        tensor = self.torch.tensor([number])
        self.distributed.all_reduce(tensor)
        return tensor.item()


class PaddleJob(Job):
    framework = "paddle"

    def join(self):
        import paddle

        self.paddle, self.distributed = paddle, paddle.distributed
        self.distributed.init_parallel_env()
        return self.distributed.get_group()

    def write_own_formats(self):
        state = {name: self.paddle.to_tensor(array) for name, array in weights().items()}
        self.paddle.save(state, str(self.folder / "model.pdparams"))

    def total(self, number):
        tensor = self.paddle.to_tensor([number])
        self.distributed.all_reduce(tensor)
        return tensor.item()


JOBS = {"torch": TorchJob, "paddle": PaddleJob}

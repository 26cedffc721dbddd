"""The other loaders. Each job imports its library, and returns a call that loads every tensor.

Settings come from the environment: contenders.py lists them.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from compare.workers import serve_loads, shards_of, warm_up
from compare.workers.parallel_reads import read_into_cache

Loader = Callable[[], list[Any]]


def with_safetensors(path: str, framework: str, views: bool = False) -> Loader:
    from safetensors import safe_open

    __import__(framework)
    backend = "mmap" if views else os.environ["BACKEND"]
    # Only with PyTorch are the mmap backend's tensors views of the file.
    must_clone = framework == "torch" and backend == "mmap" and not views

    def load() -> list[Any]:
        tensors = []
        for shard in shards_of(path):
            with safe_open(shard, framework, backend=backend) as file:
                found = [*map(file.get_tensor, file.offset_keys())]
            tensors += [tensor.clone() for tensor in found] if must_clone else found
        return tensors

    return load


def with_safetensors_after_reading(path: str) -> Loader:
    """The usual cure for a slow mapping on a network mount."""
    map_tensors = with_safetensors(path, "torch", views=True)

    def load() -> list[Any]:
        read_into_cache(path, int(os.environ["DEPTH"]))
        return map_tensors()

    return load


def with_fastsafetensors(path: str) -> Loader:
    import torch  # noqa: F401
    from fastsafetensors import SafeTensorsFileLoader

    def load() -> list[Any]:
        loader = SafeTensorsFileLoader(None, "cpu", nogds=True)
        loader.add_filenames({0: shards_of(path)})
        # A thread reads one block, and by default the whole file is one.
        files = loader.copy_files_to_device(max_copy_block_size=int(os.environ["BLOCK_MB"]) << 20)
        tensors = [*map(files.get_tensor, loader.get_keys())]
        files.close()
        loader.close()
        return tensors

    return load


def with_runai(path: str) -> Loader:
    from runai_model_streamer import SafetensorsStreamer

    def load() -> list[Any]:
        with SafetensorsStreamer() as streamer:
            streamer.stream_files(shards_of(path))
            return [tensor for _, tensor in streamer.get_tensors()]

    return load


def with_tensorizer(path: str) -> Loader:
    from tensorizer import TensorDeserializer

    def load() -> list[Any]:
        readers = int(os.environ["READERS"])
        with TensorDeserializer(path, device="cpu", num_readers=readers) as file:
            return [tensor.detach() for tensor in file.values()]

    return load


def with_torch(path: str, views: bool = False) -> Loader:
    import torch

    maps = views or os.environ["BACKEND"] == "mmap"

    def load() -> list[Any]:
        tensors = torch.load(path, map_location="cpu", mmap=maps, weights_only=True).values()
        return [tensor.clone() if maps and not views else tensor for tensor in tensors]

    return load


def with_mlx(path: str) -> Loader:
    import mlx.core as mx

    def load() -> list[Any]:
        tensors = [tensor for shard in shards_of(path) for tensor in mx.load(shard).values()]
        mx.eval(tensors)
        return tensors

    return load


JOBS: dict[str, Callable[[str], Loader]] = {
    "safetensors_numpy": partial(with_safetensors, framework="numpy"),
    "safetensors_torch": partial(with_safetensors, framework="torch"),
    "safetensors_views": partial(with_safetensors, framework="torch", views=True),
    "safetensors_after_reading": with_safetensors_after_reading,
    "fastsafetensors": with_fastsafetensors,
    "runai": with_runai,
    "tensorizer": with_tensorizer,
    "torch": with_torch,
    "torch_views": partial(with_torch, views=True),
    "mlx": with_mlx,
}


def main() -> None:
    job, path, count = sys.argv[1:]
    warm_up(JOBS[job])
    serve_loads(JOBS[job](path), int(count))


if __name__ == "__main__":
    main()

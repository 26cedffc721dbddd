"""A PyTorch user's jobs, each with loadcombine and as safetensors' users write it.

The model is a safetensors file, or a folder of shards with an index. To be merged, it is a
distributed checkpoint.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, load_model, save_file

import loadcombine
from compare.workers import bytes_of, digest_of, serve, serve_loads, serve_streams, shards_of, sync

Tensors = dict[str, Any]


def module_for(path: str) -> Any:
    """A module with the model's names and shapes. Its parameters are initialised, so resident."""
    root = torch.nn.Module()
    for shard in shards_of(path):
        for name, stored in load_file(shard).items():
            *parents, leaf = name.split(".")
            module = root
            for parent in parents:
                if not hasattr(module, parent):
                    module.add_module(parent, torch.nn.Module())
                module = getattr(module, parent)
            ones = torch.ones(stored.shape, dtype=stored.dtype)
            module.register_parameter(leaf, torch.nn.Parameter(ones, ones.is_floating_point()))
    return root


def fill_with_safetensors(module: Any, path: str) -> None:
    shards = shards_of(path)
    for shard in shards:
        load_model(module, shard, strict=len(shards) == 1)


def serve_fills(fill: Callable[[Any, str], object], path: str, _count: int) -> None:
    module = module_for(path)
    is_filled = False

    def prepare() -> Callable[[], object]:
        nonlocal is_filled
        if is_filled:  # Or a second fill that did nothing would pass the check.
            for tensor in module.state_dict().values():
                bytes_of(tensor)[:: 1 << 16] ^= 1
        is_filled = True
        return partial(fill, module, path)

    serve(prepare, lambda _: digest_of(module.state_dict().values()))


def load(path: str, **options: Any) -> list[Any]:
    return [*loadcombine.load(path, framework="torch", **options).values()]


def map_with_safetensors(path: str) -> list[Any]:
    return [tensor for shard in shards_of(path) for tensor in load_file(shard).values()]


def to_bfloat16(tensors: Tensors) -> Tensors:
    return {n: t.to(torch.bfloat16) if t.is_floating_point() else t for n, t in tensors.items()}


def cast_with_safetensors(path: str) -> list[Any]:
    return [t for shard in shards_of(path) for t in to_bfloat16(load_file(shard)).values()]


def loads_by(function: Callable[[str], list[Any]]) -> Callable[[str, int], None]:
    return lambda path, count: serve_loads(partial(function, path), count)


def serve_torch_streams(path: str, _count: int) -> None:
    def tensors() -> Iterator[Any]:
        pairs = loadcombine.stream(path, buffer=os.environ["BUFFER"], framework="torch")
        return (tensor for _, tensor in pairs)

    serve_streams(tensors)


def convert(path: str, folder: Path) -> None:
    loadcombine.convert(path, folder / "model.safetensors", dtype="bfloat16")


def convert_with_safetensors(path: str, folder: Path) -> None:
    """loadcombine syncs the file and its folder, so for equal durability this does too."""
    for shard in shards_of(path):
        out = folder / Path(shard).name
        save_file(to_bfloat16(load_file(shard)), out)
        sync(out)
    sync(folder)


def merge(path: str, folder: Path) -> None:
    loadcombine.convert(path, folder / "model.safetensors")


def serve_stock_merges(path: str, count: int) -> None:
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

    def merge_and_sync(source: str, folder: Path) -> None:
        dcp_to_torch_save(source, folder / "model.pt")
        sync(folder / "model.pt")
        sync(folder)

    serve_conversions(merge_and_sync, path, count)


def read_back(file: Path) -> Tensors:
    tensors: Tensors = torch.load(file, mmap=True) if file.suffix == ".pt" else load_file(file)
    return tensors


def serve_conversions(write: Callable[[str, Path], None], path: str, _count: int) -> None:
    def work(folder: "tempfile.TemporaryDirectory[str]") -> "tempfile.TemporaryDirectory[str]":
        write(path, Path(folder.name))
        return folder

    def check(folder: "tempfile.TemporaryDirectory[str]") -> int:
        with folder:
            return digest_of(
                t for out in Path(folder.name).iterdir() for t in read_back(out).values()
            )

    serve(lambda: partial(work, tempfile.TemporaryDirectory()), check)


JOBS: dict[str, Callable[[str, int], None]] = {
    "fill": partial(serve_fills, lambda module, path: loadcombine.load_into(module, path)),
    "fill_safetensors": partial(serve_fills, fill_with_safetensors),
    "load": loads_by(load),
    "cast": loads_by(partial(load, dtype="bfloat16")),
    "cast_safetensors": loads_by(cast_with_safetensors),
    "map": loads_by(partial(load, mode="map")),
    "map_safetensors": loads_by(map_with_safetensors),
    "stream": serve_torch_streams,
    "convert": partial(serve_conversions, convert),
    "convert_safetensors": partial(serve_conversions, convert_with_safetensors),
    "merge": partial(serve_conversions, merge),
    "merge_stock": serve_stock_merges,
}

if __name__ == "__main__":
    job, path, count = sys.argv[1:]
    JOBS[job](path, int(count))

"""The contenders that start in Python: JOB FILE RECORDS. worker.py describes the protocol."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import xxhash

PAGE_BYTES = 4096

Result = TypeVar("Result")


def shards_of(path: str) -> list[str]:
    """A folder's safetensors or .distcp files, or else the one file."""
    if not os.path.isdir(path):
        return [path]
    names = sorted(n for n in os.listdir(path) if n.endswith((".safetensors", ".distcp")))
    return [os.path.join(path, name) for name in names]


def sync(path: str | os.PathLike[str]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def bytes_of(tensor: Any) -> "np.ndarray[Any, Any]":
    """A view of an array, or of a tensor that NumPy can view."""
    torch = sys.modules.get("torch")
    if torch and tensor.dtype is torch.bfloat16:
        tensor = tensor.view(torch.int16)
    return np.asarray(tensor).reshape(-1).view(np.uint8)


def touch_pages(tensor: Any) -> bytes:
    """Reads a byte of every page. A load has done its work only once they are all in reach."""
    return bytes_of(tensor)[::PAGE_BYTES].tobytes()


def digest_of(tensors: Iterable[Any]) -> int:
    """Of every byte, but not of the tensors' order. bench/serve.h gives the same."""
    return sum(xxhash.xxh3_64_intdigest(bytes_of(tensor).data) for tensor in tensors) % 2**64


def require_served(host: str, count: str) -> None:
    """Ends the process if the host did the work itself."""
    counts = sys.modules["loadcombine"].stats()[host]
    if counts["delegated"] or not counts[count]:
        raise SystemExit(f"the call was left to its host: {counts}")


def serve(
    prepare: Callable[[], Callable[[], Result]],
    digest: Callable[[Result], int | None] = lambda _: None,
) -> None:
    """`prepare` does what is not to be timed, and returns the call that is."""
    print("ready", flush=True)
    results: list[Result] = []
    for request in sys.stdin:
        if request == "check\n":
            print(str(digest(results[0])).lower(), flush=True)
            continue

        results.clear()
        work = prepare()
        start = time.perf_counter()
        results.append(work())
        print(time.perf_counter() - start, flush=True)

    results.clear()
    os._exit(0)  # A framework's own clean-up takes longer than a load.


def warm_up(loader_of: Callable[[str], Callable[[], object]]) -> None:
    """Loads a tiny file from the case's store, if it has one. A store's client imports much of
    itself only when it is first used."""
    if location := os.environ.get("WARM_UP"):
        loader_of(location)()


def serve_streams(tensors: Callable[[], Iterator[Any]]) -> None:
    """The timed pass keeps only the bytes that it touched. A second one must have the same."""

    def check(touched: list[bytes]) -> int:
        digest = 0
        for seen, tensor in zip(touched, tensors(), strict=True):
            if seen != touch_pages(tensor):
                raise SystemExit("two passes gave different tensors")
            digest += digest_of([tensor])
        return digest % 2**64

    serve(lambda: lambda: [*map(touch_pages, tensors())], check)


def serve_loads(load: Callable[[], list[Any]], count: int) -> None:
    """Times a load of `count` tensors, and a touch of their every page."""

    def load_and_touch() -> list[Any]:
        tensors = load()
        if len(tensors) != count:
            raise SystemExit(f"got {len(tensors)} tensors of {count}")
        for tensor in tensors:
            touch_pages(tensor)
        return tensors

    serve(lambda: load_and_touch, digest_of)

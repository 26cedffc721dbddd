"""Paddle's side of the comparison. worker.py describes the protocol."""

import sys
import time

import numpy as np
import paddle
from paddle.base import core


def timed_load(path: str, count: int, fp16: bool) -> float:
    """Calls the loader behind Paddle 3's predictor and jit.load, with nothing around it."""
    names = [f"{i:09}" for i in range(count)]
    tensors = [core.DenseTensor() for _ in names]
    for tensor in tensors:  # The loader wants a place on each; one element gives it that.
        tensor.set(np.zeros(1, np.float32), paddle.CPUPlace())
    start = time.perf_counter()
    core.load_combine_func(path, names, tensors, fp16, paddle.CPUPlace())
    return time.perf_counter() - start


def main() -> None:
    path, count, cast = sys.argv[1:]
    print("ready", flush=True)
    for _request in sys.stdin:
        print(timed_load(path, int(count), cast == "fp16"), flush=True)


if __name__ == "__main__":
    main()

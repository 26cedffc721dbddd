"""The contenders that run in Python: JOB FILE TENSORS. worker.py describes the protocol."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

# Does what is not to be timed, and returns the call that is.
Prepare = Callable[[], Callable[[], object]]


def paddle_loader(path: Path, count: int, fp16: bool) -> Prepare:
    """The loader behind Paddle 3's predictor and jit.load, with nothing around it."""
    import numpy as np
    import paddle

    names = [f"{i:09}" for i in range(count)]
    core, place = paddle.base.core, paddle.CPUPlace()

    def prepare() -> Callable[[], object]:
        tensors = [core.DenseTensor() for _ in names]
        for tensor in tensors:  # The loader wants a place on each; one element gives it that.
            tensor.set(np.zeros(1, np.float32), place)
        return partial(core.load_combine_func, str(path), names, tensors, fp16, place)

    return prepare


def predictor(path: Path, _count: int, mode: Literal["auto", "map"] | None) -> Prepare:
    from paddle import inference

    if mode:
        import loadcombine.paddle

        loadcombine.paddle.enable(mode)
    program = next(p for p in map(path.with_suffix, (".json", ".pdmodel")) if p.exists())

    def prepare() -> Callable[[], object]:
        config = inference.Config(str(program), str(path))
        config.switch_ir_optim(False)
        config.disable_glog_info()
        return partial(inference.create_predictor, config)

    return prepare


def python_load(path: Path, _count: int) -> Prepare:
    import loadcombine

    return lambda: partial(loadcombine.load, path)


JOBS: dict[str, Callable[[Path, int], Prepare]] = {
    "paddle": partial(paddle_loader, fp16=False),
    "paddle_fp16": partial(paddle_loader, fp16=True),
    "predictor": partial(predictor, mode=None),
    "predictor_plugin": partial(predictor, mode="auto"),
    "predictor_map": partial(predictor, mode="map"),
    "python_load": python_load,
}


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    _result = work()  # Freed only after the clock is read.
    return time.perf_counter() - start


def main() -> None:
    job, path, count = sys.argv[1:]
    prepare = JOBS[job](Path(path), int(count))
    print("ready", flush=True)
    for _request in sys.stdin:
        print(timed(prepare()), flush=True)


if __name__ == "__main__":
    main()

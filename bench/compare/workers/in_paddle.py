"""The contenders that need Paddle's environment, which has loadcombine's wheel too."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from compare.workers import digest_of, serve, serve_loads


def paddle_kernel(job: str, path: Path, count: int) -> None:
    import paddle  # noqa: F401

    arguments = job.encode(), os.fsencode(path), ctypes.c_size_t(count)
    os._exit(ctypes.CDLL(os.environ["PADDLE_KERNELS"]).serve_paddle_kernel(*arguments))


def program_of(path: Path) -> Path:
    return next(p for p in map(path.with_suffix, (".json", ".pdmodel")) if p.exists())


def digest_of_answer(predictor: Any) -> int | None:
    """Only for BERT, since another model's inputs are not known."""
    if predictor.get_input_names() != ["ids"]:
        return None
    predictor.get_input_handle("ids").copy_from_cpu(np.arange(16).reshape(1, 16))
    predictor.run()
    return digest_of(
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    )


def predictor(path: Path, _count: int, mode: Literal["auto", "map"] | None) -> None:
    from paddle import inference

    if mode:
        import loadcombine.paddle

        loadcombine.paddle.enable(mode)

    def prepare() -> Callable[[], object]:
        config = inference.Config(str(program_of(path)), str(path))
        config.switch_ir_optim(False)
        config.disable_glog_info()
        return partial(inference.create_predictor, config)

    serve(prepare, digest_of_answer)


def parse_program(path: Path, _count: int) -> None:
    """Only Paddle's C++ parser: no Python objects are made for the operators."""
    import paddle

    core, program = paddle.base.core, program_of(path)

    def parse() -> object:
        if program.suffix == ".pdmodel":
            return core.ProgramDesc(program.read_bytes())
        parsed = paddle.static.Program()
        core.deserialize_pir_program(str(program), parsed)
        return parsed

    serve(lambda: parse)


def inspect(path: Path, _count: int) -> None:
    """The whole command, from its start to its exit."""
    command = ["loadcombine", "inspect", path]
    serve(lambda: partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))


def python_load(path: Path, count: int) -> None:
    import loadcombine

    serve_loads(lambda: [*loadcombine.load(path).values()], count)


JOBS: dict[str, Callable[[Path, int], None]] = {
    "predictor": partial(predictor, mode=None),
    "predictor_plugin": partial(predictor, mode="auto"),
    "predictor_map": partial(predictor, mode="map"),
    "parse_program": parse_program,
    "inspect": inspect,
    "python_load": python_load,
}

if __name__ == "__main__":
    job, path, count = sys.argv[1:]
    JOBS.get(job, partial(paddle_kernel, job))(Path(path), int(count))

"""The contenders that need Paddle's environment, which has loadcombine's wheel too."""

import ctypes
import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from compare.workers import serve, touch_pages

ROOT = Path(__file__).parents[3]


def paddle_kernel(job: str, path: Path, count: int) -> None:
    import paddle

    wheel = Path(paddle.__file__).parent
    source = ROOT / "bench/paddle_kernels.cc"
    library = ROOT / f".cache/bench/paddle-{paddle.__version__}-{source.stat().st_mtime_ns}.so"
    if not library.exists():
        headers = wheel / "include"
        includes = [ROOT, headers, headers / "third_party", sysconfig.get_path("include")]
        flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-w", *(f"-I{i}" for i in includes)]
        link = [f"-L{wheel}/libs", "-lphi_core", "-lcommon", f"-Wl,-rpath,{wheel}/libs"]
        subprocess.run(["c++", *flags, source, "-o", library, *link], check=True)
    arguments = job.encode(), os.fsencode(path), ctypes.c_size_t(count)
    sys.exit(ctypes.CDLL(str(library)).serve_paddle_kernel(*arguments))


def program_of(path: Path) -> Path:
    return next(p for p in map(path.with_suffix, (".json", ".pdmodel")) if p.exists())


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

    serve(prepare)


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

    def load() -> object:
        tensors = loadcombine.load(path)
        touch_pages(tensors.values(), count)
        return tensors

    serve(lambda: load)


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

"""Builds C++ programs against the Paddle wheel."""

import subprocess
import sysconfig
from pathlib import Path

import paddle
import pytest

from support.paths import ROOT

WHEEL = Path(paddle.__file__).parent

needs_libpython = pytest.mark.skipif(
    not sysconfig.get_config_var("Py_ENABLE_SHARED"), reason="the wheel's libraries need libpython"
)


def compile_unit(source, unit):
    includes = [WHEEL / "include", WHEEL / "include/third_party", sysconfig.get_path("include")]
    flags = [f"-I{folder}" for folder in (*includes, ROOT / "kernels/include")]
    subprocess.run(["c++", "-std=c++17", "-w", "-c", ROOT / source, "-o", unit, *flags], check=True)


def link(unit, program, *first):
    libraries = [
        WHEEL / "base/libpaddle.so",
        WHEEL / "libs/libphi_core.so",
        WHEEL / "libs/libcommon.so",
        Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME")),
    ]
    paths = [f"-Wl,-rpath,{path.parent}" for path in libraries]
    command = ["c++", unit, "-o", program, "-Wl,--no-as-needed", *first, *libraries, *paths]
    subprocess.run(command, check=True)

"""A build from source that lacks something stops at once, and says how to get all of it."""

import os
import re
import shutil
import subprocess

import pytest
from support.paths import ROOT

AS_PIP = ("-DSKBUILD=2", "-DLOADCOMBINE_BUILD_TESTS=OFF", "-DLOADCOMBINE_BUILD_BENCHMARKS=OFF")
KERNELS_NEED = {"Abseil", "Eigen", "utf8proc", "xxHash", "protozero"}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Shared, so that CMake examines the compiler only once."""
    return tmp_path_factory.mktemp("build")


def refusal(build, *arguments, **variables):
    """What is missing, and the packages in the line for apt."""
    configure = [shutil.which("cmake"), "-G", "Ninja", "-S", ROOT, "-B", build]
    result = subprocess.run(
        [*configure, "-DLOADCOMBINE_CUDA=OFF", *arguments],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.count("CMake Error") == 1, result.stderr
    names, apt, conda = re.findall(r"^    (\S.*)", result.stderr, re.MULTILINE)
    assert conda.startswith("micromamba create -f environment.yml")
    return set(names.split(", ")), set(apt.removeprefix("sudo apt-get install").split())


def refusal_without_libraries(build, *arguments):
    hidden = [
        f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY", "PACKAGE")
    ]
    return refusal(
        build,
        "-ULOADCOMBINE_BUILD_*",
        "-USKBUILD",
        f"-DCMAKE_FIND_ROOT_PATH={build}/empty",
        "-DPKG_CONFIG_USE_CMAKE_PREFIX_PATH=OFF",
        *hidden,
        *arguments,
        PKG_CONFIG_LIBDIR=f"{build}/empty",
        PKG_CONFIG_PATH="",
    )


def test_every_missing_library_is_named(build):
    names, apt = refusal_without_libraries(build)
    assert {name.split()[0] for name in names} == KERNELS_NEED | {
        *("simdjson", "nlohmann-json", "libarchive", "OpenSSL", "zlib", "ISA-L"),
        *("PCRE2", "SentencePiece", "yaml-cpp", "CLI11", "GoogleTest", "Google"),
    }
    assert {"g++", "libabsl-dev", "libgmock-dev", "liburing-dev"} <= apt


def test_the_kernels_alone_ask_for_no_more_than_they_need(build):
    names, apt = refusal_without_libraries(build, "-DLOADCOMBINE_BUILD_ALL=OFF")
    assert names == KERNELS_NEED
    assert not apt & {"libarchive-dev", "libgtest-dev", "python3-dev"}


def test_pip_is_told_of_only_what_is_missing(tmp_path):
    absent = ("-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON", f"-DPython_INCLUDE_DIR={tmp_path}")
    names, apt = refusal(tmp_path, *AS_PIP, *absent)
    assert names == {"CLI11", "Python's headers"}
    assert {"libcli11-dev", "python3-dev"} <= apt
    assert "libgtest-dev" not in apt


def test_without_a_compiler_the_line_has_the_libraries_too(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    names, apt = refusal(tmp_path, *AS_PIP, PATH=str(tmp_path))
    assert names == {"a C++20 compiler"}
    assert {"g++", "libabsl-dev", "python3-dev"} <= apt
